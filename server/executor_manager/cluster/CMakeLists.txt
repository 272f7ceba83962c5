# The node's end of the link to a resource manager.
add_library(rfaas_cluster_link STATIC cluster_link.cpp journal.cpp usage_outbox.cpp)
target_link_libraries(rfaas_cluster_link PUBLIC rfaas_control rfaas_program)
