add_library(rfaas_wire INTERFACE)
target_link_libraries(rfaas_wire INTERFACE rdmalib_headers rfaas::function)
