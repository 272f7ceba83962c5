add_library(scripted_library MODULE scripted_library.cpp)
set_target_properties(scripted_library PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries)

rfaas_test(executor_manager_test GUEST
  SOURCES bookkeeping_test.cpp harness.cpp leases_test.cpp sandbox_test.cpp
  LIBRARIES rfaas_node test_support
  NEEDS parallel_invocations rfaas_cli scripted_library)
