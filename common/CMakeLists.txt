add_subdirectory(wire)
add_subdirectory(settings)
add_subdirectory(program)
add_subdirectory(control)
