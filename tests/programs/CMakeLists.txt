add_library(impostor MODULE impostor.cpp)
set_target_properties(impostor PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries CXX_VISIBILITY_PRESET default)

rfaas_test(programs_test RDMA GUEST
  SOURCES benchmarkers_test.cpp cli_test.cpp measuring_test.cpp
  LIBRARIES rfaas_benchmarking test_support
  NEEDS cold_benchmarker impostor parallel_invocations resource_manager rfaas_cli rfaas_demo
        warm_benchmarker)
