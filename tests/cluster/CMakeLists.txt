add_library(cluster_fixture STATIC cluster.cpp)
target_link_libraries(cluster_fixture PUBLIC test_support rfaas_control rfaas_settings GTest::gmock)
add_dependencies(cluster_fixture resource_manager rfaas_cli)

rfaas_test(cluster_test
  SOURCES accounting_test.cpp http_test.cpp leases_test.cpp nodes_test.cpp operating_test.cpp
  LIBRARIES cluster_fixture rfaas_resource_manager
  NEEDS probing)
