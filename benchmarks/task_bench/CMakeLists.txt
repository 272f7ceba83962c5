# Task graphs in rFaaS, Open MPI and OpenMP. It is not installed, and its flags may change.
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT OpenMP_FOUND)
  message(NOTICE "Benchmarks: leaving out task_bench, for want of OpenMP")
  return()
endif()

# Compiled once, so that every system runs the same machine code.
add_library(task_bench_graph STATIC graph.cpp)

add_library(task_bench_functions MODULE functions.cpp)
target_link_libraries(task_bench_functions PRIVATE task_bench_graph rfaas::function)
set_target_properties(task_bench_functions PROPERTIES
  OUTPUT_NAME task_bench LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

add_library(task_bench_sweep STATIC sweep.cpp)
target_link_libraries(task_bench_sweep PUBLIC task_bench_graph rfaas_benchmarking rfaas::rfaaslib)

add_executable(task_bench main.cpp with_mpi.cpp with_openmp.cpp with_rfaas.cpp)
target_link_libraries(task_bench PRIVATE task_bench_sweep OpenMP::OpenMP_CXX)
add_dependencies(task_bench task_bench_functions)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(task_bench_ranks mpi_ranks.cpp)
  target_link_libraries(task_bench_ranks PRIVATE task_bench_sweep MPI::MPI_CXX)
  set_target_properties(task_bench_ranks PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
  add_dependencies(task_bench task_bench_ranks)
endif()
