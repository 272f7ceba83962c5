add_subdirectory(os)
add_subdirectory(memory)

# Apart from the transports, so that a process that spawns others can look without loading verbs.
add_library(rdmalib_devices STATIC transport/devices.cpp)
target_link_libraries(rdmalib_devices PUBLIC rdmalib_os)

add_subdirectory(transport)

# The static parts, internals included. Users get rfaas::rdmalib: see cmake/SharedLibrary.cmake.
add_library(rdmalib INTERFACE)
target_link_libraries(rdmalib INTERFACE rdmalib_memory $<TARGET_NAME_IF_EXISTS:rdmalib_transport>)
