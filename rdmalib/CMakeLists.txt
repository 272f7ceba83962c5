# What every part of rdmalib is compiled with.
add_library(rdmalib_headers INTERFACE)
target_include_directories(rdmalib_headers INTERFACE include)
target_link_libraries(rdmalib_headers INTERFACE rfaas_base)

add_subdirectory(memory)
add_subdirectory(transport)

# The static parts, internals included. Users get rfaas::rdmalib: see cmake/SharedLibrary.cmake.
add_library(rdmalib INTERFACE)
target_link_libraries(rdmalib INTERFACE rdmalib_memory $<TARGET_NAME_IF_EXISTS:rdmalib_transport>)
