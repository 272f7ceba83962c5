# The instruments of scripts/bench. They are not installed, and their flags may change.
add_executable(bench_probe
  cold_starts.cpp crowd.cpp first_calls.cpp footprint.cpp fork_join.cpp instructions.cpp main.cpp
  many_tasks.cpp queued.cpp socket_floor.cpp stepper.cpp transfer.cpp typed_call.cpp verbs_floor.cpp verbs_turns.cpp)
target_link_libraries(bench_probe PRIVATE rfaas_benchmarking rfaas::rfaaslib rfaas_control PkgConfig::verbs)

add_library(probe_functions MODULE functions.cpp)
target_link_libraries(probe_functions PRIVATE rfaas::function)
set_target_properties(probe_functions PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks CXX_VISIBILITY_PRESET default)
add_dependencies(bench_probe probe_functions)

# gRPC's pkg-config file takes seconds to read, and its CMake package needs the protobuf compiler.
set(grpc_libraries)
foreach(library IN ITEMS grpc++ grpc gpr absl_synchronization)
  find_library(RFAAS_LIBRARY_${library} ${library})
  mark_as_advanced(RFAAS_LIBRARY_${library})
  list(APPEND grpc_libraries ${RFAAS_LIBRARY_${library}})
endforeach()
find_path(RFAAS_GRPC_HEADERS grpcpp/grpcpp.h)
mark_as_advanced(RFAAS_GRPC_HEADERS)
if(RFAAS_GRPC_HEADERS AND NOT grpc_libraries MATCHES NOTFOUND)
  add_executable(grpc_peer grpc_peer.cpp)
  target_include_directories(grpc_peer SYSTEM PRIVATE ${RFAAS_GRPC_HEADERS})
  target_link_libraries(grpc_peer PRIVATE rfaas_benchmarking rfaas::rfaaslib ${grpc_libraries})
endif()

# All that scripts/bench runs.
add_custom_target(bench_programs)
foreach(program IN ITEMS bench_probe black_scholes break_even cold_benchmarker executor_manager
                functions grpc_peer jacobi parallel_invocations rfaas_cli rfaas_executor rfaas_fabric
                task_bench warm_benchmarker)
  if(TARGET ${program})
    add_dependencies(bench_programs ${program})
  endif()
endforeach()
