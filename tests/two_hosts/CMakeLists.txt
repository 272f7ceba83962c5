add_executable(two_hosts_test two_hosts_test.cpp)
target_link_libraries(two_hosts_test PRIVATE cluster_fixture GTest::gtest_main)

add_test(NAME two_hosts.tcp
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-namespaces $<TARGET_FILE:two_hosts_test>)
add_test(NAME two_hosts.verbs
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guests $<TARGET_FILE:two_hosts_test>)
set_tests_properties(two_hosts.tcp two_hosts.verbs PROPERTIES TIMEOUT 900)
set_tests_properties(two_hosts.verbs PROPERTIES LABELS pair RUN_SERIAL ON)
