rfaas_test(c_client_test QUICK SOURCES c_client_test.cpp LIBRARIES test_support)
