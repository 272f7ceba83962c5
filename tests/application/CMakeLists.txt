# The tests compile it again with other flags. This one has lines for backtraces, and no rpath.
add_library(probing MODULE probing.c)
target_compile_options(probing PRIVATE -g -O1 -w -fno-sanitize=all)
target_link_options(probing PRIVATE -fno-sanitize=all)
set_target_properties(probing PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries SKIP_BUILD_RPATH ON)

if(RFAAS_SANITIZE)
  set(left_out *Sanitizer*:*CppRuntime*:*Valgrind*:*StackLimit*:*Gdb*:*TheLoadersVariables*:*/container)
endif()
rfaas_test(application_test
  SOURCES debugging_test.cpp dependencies_test.cpp files_test.cpp site.cpp environment_test.cpp
          trace_test.cpp
  LIBRARIES test_support rfaas_settings
  NEEDS probing rfaas_cli
  EXCEPT ${left_out})
