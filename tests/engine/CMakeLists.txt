rfaas_test(engine_test QUICK
  SOURCES completions_test.cpp core_map_test.cpp model.cpp model_test.cpp recovery_test.cpp
  LIBRARIES rfaaslib rfaas_control Boost::headers)
