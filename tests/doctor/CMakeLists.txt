rfaas_test(doctor_test GUEST SOURCES doctor_test.cpp findings_test.cpp LIBRARIES cluster_fixture rfaas_speed_ratings)

# It gives the guest a second RDMA device for a moment.
set_tests_properties(doctor_test.guest PROPERTIES RUN_SERIAL ON)
