add_subdirectory(functions)
add_subdirectory(demo)
