target_sources(rdmalib_transport PRIVATE layout.cpp regions.cpp remote_access.cpp shm.cpp shm_connection.cpp)
