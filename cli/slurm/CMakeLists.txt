add_library(rfaas_slurm OBJECT jobs.cpp slurm.cpp tools.cpp)
target_link_libraries(rfaas_slurm PUBLIC rfaas_client_flags rfaas_control)
