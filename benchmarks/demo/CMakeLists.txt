add_executable(rfaas_demo demo.cpp latency.cpp)
target_link_libraries(rfaas_demo PRIVATE rfaas_benchmarking rfaas::rfaaslib)
