add_library(rdmalib_memory STATIC
  access.cpp area.cpp arena.cpp buffer.cpp free_space.cpp listing.cpp memory_pool.cpp pin.cpp
  placement.cpp pool_state.cpp request.cpp segment.cpp sizing.cpp)
target_link_libraries(rdmalib_memory PUBLIC rdmalib_headers PRIVATE Boost::headers PkgConfig::hwloc)
