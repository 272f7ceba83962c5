rfaas_test(control_test
  SOURCES connection_test.cpp keys_test.cpp
  LIBRARIES rfaas_control test_support)
