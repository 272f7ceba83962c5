rfaas_test(cluster_test
  SOURCES accounting_test.cpp cluster.cpp http_test.cpp leases_test.cpp nodes_test.cpp
  LIBRARIES rfaas_resource_manager test_support
  NEEDS resource_manager rfaas_cli)
