isocache_benchmark(load SOURCES peers/load.cc)
