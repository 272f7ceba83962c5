add_executable(anywhere anywhere.cpp)
target_link_libraries(anywhere PRIVATE rfaas::rfaaslib)

add_executable(slurm_test run_test.cpp slurm_test.cpp)
target_link_libraries(slurm_test PRIVATE cluster_fixture GTest::gtest_main)
add_dependencies(slurm_test anywhere)

set(beside_slurm ${CMAKE_CURRENT_SOURCE_DIR}/private-cluster $<TARGET_FILE:slurm_test>)
add_test(NAME slurm_test COMMAND ${beside_slurm} --gtest_filter=-*TimeLimit*)
add_test(NAME slurm_test.time_limit COMMAND ${beside_slurm} --gtest_filter=*TimeLimit*)
set_tests_properties(slurm_test slurm_test.time_limit PROPERTIES TIMEOUT 600)
set_tests_properties(slurm_test.time_limit PROPERTIES LABELS extended)
