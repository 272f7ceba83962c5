add_subdirectory(os)

# Apart from the transports, so that a process that spawns others can look without loading verbs.
add_library(rdmalib_devices STATIC transport/devices.cpp)
target_link_libraries(rdmalib_devices PUBLIC rdmalib_os)
