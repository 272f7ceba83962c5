# Bytes, text and the operating system. Nothing here knows of RDMA, leases or functions.
add_library(rfaas_base STATIC
  text.cpp os/backoff.cpp os/descriptor.cpp os/files.cpp os/installation.cpp os/kernel_files.cpp
  os/locks.cpp os/mapping.cpp os/process.cpp)
target_include_directories(rfaas_base PUBLIC include)
target_link_libraries(rfaas_base PUBLIC fmt::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

set_source_files_properties(os/installation.cpp PROPERTIES
  COMPILE_DEFINITIONS RFAAS_ROOT_FROM_LIBRARY="${rfaas_root_from_library}")
