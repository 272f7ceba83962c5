add_library(rfaas_executor_core STATIC
  affinity.cpp buffers.cpp elf.cpp faults.cpp library.cpp manager_link.cpp meter.cpp request.cpp
  scratch.cpp waiting.cpp worker.cpp worker_control.cpp)
target_link_libraries(rfaas_executor_core PUBLIC rfaas_wire rdmalib_transport ${CMAKE_DL_LIBS})

add_executable(rfaas_executor executor.cpp main.cpp)
target_link_libraries(rfaas_executor PRIVATE rfaas_executor_core)
target_link_options(rfaas_executor PRIVATE LINKER:--export-dynamic-symbol=exit)
set_target_properties(rfaas_executor PROPERTIES
  OUTPUT_NAME executor RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/rfaas)
