add_subdirectory(cluster)

add_library(rfaas_node STATIC
  activity.cpp capacity.cpp delegated_cgroup.cpp managed_executor.cpp executor_frames.cpp
  machine.cpp node.cpp node_cards.cpp options.cpp output_log.cpp process.cpp
  files/file_cache.cpp files/file_list.cpp files/folders.cpp files/installer.cpp files/share_files.cpp
  service.cpp share.cpp shutdown.cpp spares.cpp status_page.cpp
  keeper/keeper.cpp keeper/memory_guard.cpp keeper/processes.cpp)
add_subdirectory(sandbox)
# No rdma-core: this process forks.
target_link_libraries(rfaas_node PUBLIC rfaas_control rfaas_program rdmalib_devices)

add_executable(executor_manager main.cpp membership.cpp)
target_link_libraries(executor_manager PRIVATE rfaas_node rfaas_cluster_link)
add_dependencies(executor_manager rfaas_executor)
