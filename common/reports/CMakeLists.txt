# Tables as text, CSV and JSON, and the columns of the cluster's reports.
add_library(rfaas_reports STATIC cluster_reports.cpp table.cpp)
target_link_libraries(rfaas_reports PUBLIC rfaas_wire PRIVATE rfaas_settings)
