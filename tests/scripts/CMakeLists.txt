add_test(NAME scripts_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts_test.sh)
set_tests_properties(scripts_test PROPERTIES TIMEOUT 120)
add_test(NAME layers_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.sh)
