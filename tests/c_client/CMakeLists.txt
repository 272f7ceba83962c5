rfaas_test(c_client_test SOURCES c_client_test.cpp LIBRARIES test_support)
