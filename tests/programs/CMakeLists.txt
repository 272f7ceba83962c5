add_library(impostor MODULE impostor.cpp)
set_target_properties(impostor PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries CXX_VISIBILITY_PRESET default)

rfaas_test(programs_test RDMA GUEST
  SOURCES benchmarkers_test.cpp cli_test.cpp measuring_test.cpp
  LIBRARIES rfaas_benchmarking test_support
  NEEDS cold_benchmarker impostor parallel_invocations resource_manager rfaas_cli rfaas_demo
        warm_benchmarker)

function(bench_test case)
  add_test(NAME bench.${case}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bench_test.sh ${case} ${PROJECT_BINARY_DIR})
  set_tests_properties(bench.${case} PROPERTIES TIMEOUT 600 RUN_SERIAL ON)
endfunction()

if(TARGET bench_probe)
  foreach(case IN ITEMS host probes usage failing_peer two_hosts report)
    bench_test(${case})
  endforeach()
endif()

if(TARGET task_bench)
  rfaas_test(task_bench_test SOURCES task_bench_test.cpp LIBRARIES task_bench_graph)
  bench_test(graphs)
endif()
