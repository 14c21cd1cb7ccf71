isocache_test(store_test
  SOURCES store_support.cc store_test.cc
  LIBRARIES isocache_cache)

add_subdirectory(shared)
isocache_test(leases_test SOURCES leases_test.cc LIBRARIES isocache_cache)
