find_package(EXPAT REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

add_library(isocache_shared STATIC
  addresses.cc aws_auth.cc aws_settings.cc fleet_leases.cc formats.cc health.cc http.cc
  object_store.cc poller.cc resolver.cc s3_bucket.cc shared_tier.cc timing.cc tombstones.cc
  transfer.cc uploader.cc valkey.cc xml.cc)
target_link_libraries(isocache_shared
  PUBLIC isocache_cache
  PRIVATE CURL::libcurl EXPAT::EXPAT OpenSSL::Crypto PkgConfig::hiredis)
