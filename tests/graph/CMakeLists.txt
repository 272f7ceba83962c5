add_library(tasks MODULE task_library.cpp)
target_link_libraries(tasks PRIVATE rfaas::function)
target_compile_options(tasks PRIVATE -fno-sanitize=address,undefined)
set_target_properties(tasks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries)

rfaas_test(graph_test QUICK RDMA TIMEOUT 600
  SOURCES links_test.cpp losses_test.cpp memory_test.cpp order_test.cpp refs_test.cpp stream_test.cpp
          ../end_to_end/fixture.cpp
  LIBRARIES rfaas_executor_core rfaas_settings test_support
  NEEDS tasks
  # The others move values in each of the ways that there are.
  RDMA_EXTENDED *.Order* *.Memory* *.Client* *.Loss*)
