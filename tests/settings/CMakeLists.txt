rfaas_test(settings_test
  SOURCES program_test.cpp settings_test.cpp
  LIBRARIES rfaas_program test_support)
target_compile_definitions(settings_test PRIVATE SAMPLES="${PROJECT_SOURCE_DIR}/config")
