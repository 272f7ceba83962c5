rfaas_test(settings_test QUICK
  SOURCES program_test.cpp settings_test.cpp
  LIBRARIES rfaas_program rfaas_reports test_support)
