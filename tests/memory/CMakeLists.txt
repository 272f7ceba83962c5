rfaas_test(memory_test QUICK RDMA GUEST
  SOURCES allocator_test.cpp area_test.cpp fork_test.cpp lease_test.cpp pin_test.cpp
          placement_test.cpp pool_model_test.cpp pool_test.cpp support.cpp transport_test.cpp
  LIBRARIES rdmalib test_support)
