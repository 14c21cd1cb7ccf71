find_package(RocksDB 7.8 REQUIRED CONFIG)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)

add_library(isocache_cache STATIC
  entry_codec.cc records.cc sha256.cc)
target_include_directories(isocache_cache PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(isocache_cache
  PUBLIC Threads::Threads
  PRIVATE OpenSSL::Crypto RocksDB::rocksdb-shared PkgConfig::zstd PkgConfig::libarchive)

add_subdirectory(shared)
