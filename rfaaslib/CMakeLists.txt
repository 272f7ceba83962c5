add_library(rfaas_client_headers INTERFACE)
target_include_directories(rfaas_client_headers INTERFACE include)
target_link_libraries(rfaas_client_headers INTERFACE rfaas::function)

# The static parts, internals included. Users get rfaas::rfaaslib: see cmake/SharedLibrary.cmake.
add_library(rfaaslib STATIC
  client.cpp lease.cpp log.cpp threads.cpp
  application/application.cpp application/data_files.cpp application/dependencies.cpp
  application/source_file.cpp
  calls/call_errors.cpp calls/callbacks.cpp calls/caller.cpp calls/completions.cpp
  calls/copiers.cpp calls/copy_queue.cpp calls/core_map.cpp calls/direct_call.cpp
  calls/dispatcher.cpp calls/dispatcher_state.cpp calls/dispatcher_workers.cpp calls/engine.cpp
  calls/restorer.cpp calls/typed_call.cpp
  calls/function.cpp calls/future.cpp calls/lane.cpp calls/layout.cpp calls/map.cpp
  calls/payload.cpp calls/progress.cpp calls/scheduler.cpp calls/scheduler_aborts.cpp
  c/handles.cpp c/options.cpp c/status.cpp
  graph/graph.cpp graph/graph_progress.cpp graph/graph_workers.cpp graph/peer_links.cpp
  graph/planner.cpp graph/planner_lifetimes.cpp graph/planner_placement.cpp
  graph/planner_recovery.cpp graph/planner_results.cpp graph/ref.cpp graph/task.cpp
  trace/trace.cpp trace/trace_file.cpp
  leases/cluster_source.cpp leases/control_thread.cpp leases/database_source.cpp
  leases/descriptor_limit.cpp leases/executor_failure.cpp leases/launch.cpp leases/lease_state.cpp
  leases/local_manager.cpp leases/local_source.cpp leases/node_connection.cpp
  leases/post_mortem.cpp leases/recovery.cpp leases/refusals.cpp
  leases/remote_executor.cpp leases/route.cpp leases/session.cpp leases/remote_share.cpp leases/source.cpp
  leases/supervisor.cpp leases/upload.cpp
  error.cpp)
target_link_libraries(rfaaslib
  PUBLIC rfaas_client_headers rdmalib
  PRIVATE rfaas_control rfaas_link rfaas_loader rfaas_settings rdmalib_devices Boost::headers)

# The call path is compiled as one piece, so that its small functions are inlined across files.
get_target_property(sources rfaaslib SOURCES)
foreach(source IN LISTS sources)
  string(REGEX MATCH "^(calls|graph|application|trace|c/)" group ${source})
  string(MAKE_C_IDENTIFIER "client_${group}" group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(rfaaslib PROPERTIES UNITY_BUILD_MODE GROUP)
