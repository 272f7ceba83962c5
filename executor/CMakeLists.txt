add_library(rfaas_executor_core STATIC
  affinity.cpp argument_list.cpp backtrace.cpp buffers.cpp dependencies.cpp faults.cpp library.cpp
  manager_link.cpp meter.cpp request.cpp scratch.cpp stub_library.cpp environment.cpp waiting.cpp
  worker.cpp worker_control.cpp
  tasks/exchange.cpp tasks/link_maker.cpp tasks/task_runner.cpp tasks/task_table.cpp
  tasks/task_waiting.cpp tasks/value_store.cpp)
target_link_libraries(rfaas_executor_core
  PUBLIC rfaas_link rfaas_loader rdmalib_transport Boost::headers ${CMAKE_DL_LIBS})

add_executable(rfaas_executor
  executor.cpp function_threads.cpp main.cpp restart.cpp worker_output.cpp)
target_link_libraries(rfaas_executor PRIVATE rfaas_executor_core)
foreach(replaced IN ITEMS exit fclose freopen freopen64 pthread_create write writev)
  target_link_options(rfaas_executor PRIVATE LINKER:--export-dynamic-symbol=${replaced})
endforeach()
set(libexec ${PROJECT_BINARY_DIR}/libexec/rfaas)
set_target_properties(rfaas_executor PROPERTIES
  OUTPUT_NAME executor RUNTIME_OUTPUT_DIRECTORY ${libexec})

# Without it, a backtrace names only the functions that are exported, and no lines.
pkg_check_modules(libdw IMPORTED_TARGET libdw)
if(libdw_FOUND)
  add_executable(rfaas_symbolizer symbolizer.cpp)
  target_link_libraries(rfaas_symbolizer PRIVATE PkgConfig::libdw fmt::fmt)
  set_target_properties(rfaas_symbolizer PROPERTIES
    OUTPUT_NAME symbolizer RUNTIME_OUTPUT_DIRECTORY ${libexec})
  add_dependencies(rfaas_executor rfaas_symbolizer)
endif()
