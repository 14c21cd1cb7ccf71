isocache_benchmark(load SOURCES peers/load.cc)
isocache_benchmark(normalize_time SOURCES normalize_time.cc LIBRARIES isocache_normalize)
