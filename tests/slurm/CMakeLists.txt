add_executable(slurm_test slurm_test.cpp)
target_link_libraries(slurm_test PRIVATE cluster_fixture GTest::gtest_main)

add_test(NAME slurm_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/private-cluster $<TARGET_FILE:slurm_test>)
set_tests_properties(slurm_test PROPERTIES TIMEOUT 600)
