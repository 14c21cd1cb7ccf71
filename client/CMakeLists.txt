add_library(isocache_wire STATIC wire/wire.cc wire/target.cc)
target_include_directories(isocache_wire PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(isocache_wire PRIVATE OpenSSL::Crypto Boost::json)
set_target_properties(isocache_wire PROPERTIES POSITION_INDEPENDENT_CODE ON)
