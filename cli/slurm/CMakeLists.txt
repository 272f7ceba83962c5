add_library(rfaas_slurm OBJECT child.cpp job_cluster.cpp jobs.cpp run_in_job.cpp slurm.cpp tools.cpp)
target_link_libraries(rfaas_slurm PUBLIC rfaas_client_flags rfaas_control)
