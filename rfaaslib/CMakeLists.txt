# The public headers alone. A function library needs nothing else.
add_library(rfaas_function INTERFACE)
add_library(rfaas::function ALIAS rfaas_function)
target_include_directories(rfaas_function INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(rfaas_function INTERFACE cxx_std_20)

# The static parts, internals included. Users get rfaas::rfaaslib: see cmake/SharedLibrary.cmake.
add_library(rfaaslib STATIC
  client.cpp lease.cpp log.cpp threads.cpp
  calls/call_errors.cpp calls/call_record.cpp calls/callbacks.cpp calls/direct_call.cpp
  calls/dispatcher.cpp calls/function.cpp calls/future.cpp calls/layout.cpp calls/map_window.cpp calls/transfer.cpp
  calls/watcher.cpp calls/worker.cpp
  leases/cluster_source.cpp leases/control_thread.cpp leases/database_source.cpp
  leases/executor.cpp leases/keeper.cpp leases/launch.cpp leases/lease_state.cpp
  leases/library_file.cpp leases/local_manager.cpp leases/local_source.cpp leases/node.cpp
  leases/post_mortem.cpp leases/process.cpp leases/refusals.cpp leases/route.cpp
  leases/session.cpp leases/share.cpp leases/source.cpp
  error.cpp)
target_link_libraries(rfaaslib
  PUBLIC rfaas::function rdmalib
  PRIVATE rfaas_control rfaas_settings rdmalib_devices Boost::headers)
