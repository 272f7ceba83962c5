target_sources(rdmalib_transport PRIVATE layout.cpp regions.cpp shm.cpp shm_connection.cpp)
