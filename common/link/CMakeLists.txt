add_library(rfaas_link STATIC link_waiter.cpp record_stream.cpp value_link.cpp)
target_link_libraries(rfaas_link PUBLIC rfaas_wire rdmalib_transport)
