rfaas_test(control_test QUICK
  SOURCES connection_test.cpp keys_test.cpp
  LIBRARIES rfaas_control test_support)
