add_library(rfaas_benchmarking STATIC
  support/benchmarker.cpp
  support/cores.cpp
  support/floors.cpp
  support/library_copies.cpp
  support/measure.cpp
  support/payload.cpp
  support/ping_pong.cpp
  support/progress.cpp
  support/report.cpp
  support/times.cpp)
target_link_libraries(rfaas_benchmarking PUBLIC rfaas_client_flags)

foreach(program IN ITEMS cold_benchmarker parallel_invocations warm_benchmarker)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE rfaas_benchmarking rfaas::rfaaslib)
endforeach()

if(NOT RFAAS_SANITIZE)
  add_subdirectory(cluster)
  add_subdirectory(demo)
  add_subdirectory(memory)
  add_subdirectory(task_bench)
  add_subdirectory(probe)
endif()
