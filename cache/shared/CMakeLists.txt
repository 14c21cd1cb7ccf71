add_library(isocache_shared STATIC addresses.cc shared_tier.cc)
target_include_directories(isocache_shared PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(isocache_shared PRIVATE CURL::libcurl)
