add_executable(cards_test devices_test.cpp)
target_link_libraries(cards_test PRIVATE test_support GTest::gmock GTest::gtest_main)

add_test(NAME two_devices COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-more-devices
  $<TARGET_FILE:cards_test> --gtest_filter=TwoDevices.*)
set_tests_properties(two_devices PROPERTIES LABELS guest TIMEOUT 900 RUN_SERIAL ON)
add_test(NAME large_lease.verbs COMMAND cards_test --gtest_filter=LargeLease.*)
set_tests_properties(large_lease.verbs PROPERTIES LABELS "extended;rdma" TIMEOUT 3000)
