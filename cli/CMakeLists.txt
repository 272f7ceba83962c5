# The flags that every client program has, the benchmarkers included.
# The program chooses the client library: rfaas::rfaaslib, or in a test the static rfaaslib.
add_library(rfaas_client_flags STATIC client_flags.cpp)
target_link_libraries(rfaas_client_flags PUBLIC rfaas_client_headers rfaas_program rfaas_reports)

add_executable(rfaas_cli devices.cpp keys.cpp main.cpp run.cpp)
target_sources(rfaas_cli PRIVATE cancel.cpp manager_query.cpp status.cpp top.cpp usage.cpp)
set_target_properties(rfaas_cli PROPERTIES OUTPUT_NAME rfaas)
target_link_libraries(rfaas_cli PRIVATE rfaas::rfaaslib rfaas_client_flags rfaas_control
                      rdmalib_devices Boost::headers)

add_subdirectory(doctor)
add_subdirectory(slurm)
target_link_libraries(rfaas_cli PRIVATE rfaas_doctor rfaas_slurm)
add_dependencies(rfaas_cli rfaas_probe)
