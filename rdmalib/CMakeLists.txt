add_subdirectory(os)
add_subdirectory(memory)

add_subdirectory(transport)

# The static parts, internals included. Users get rfaas::rdmalib: see cmake/SharedLibrary.cmake.
add_library(rdmalib INTERFACE)
target_link_libraries(rdmalib INTERFACE rdmalib_memory $<TARGET_NAME_IF_EXISTS:rdmalib_transport>)
