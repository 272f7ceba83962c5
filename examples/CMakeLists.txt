add_subdirectory(functions)
