rfaas_test(engine_test
  SOURCES core_map_test.cpp model.cpp model_test.cpp recovery_test.cpp
  LIBRARIES rfaaslib rfaas_control Boost::headers)
