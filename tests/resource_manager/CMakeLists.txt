rfaas_test(resource_manager_test QUICK
  SOURCES migration_test.cpp model_test.cpp scheduler_test.cpp usage_test.cpp
  LIBRARIES rfaas_resource_manager rfaas_cluster_link test_support sqlite3)
