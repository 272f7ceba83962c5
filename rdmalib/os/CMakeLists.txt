add_library(rdmalib_os STATIC
  backoff.cpp descriptor.cpp installation.cpp locks.cpp mapping.cpp process.cpp sysfs.cpp
  text.cpp)
target_include_directories(rdmalib_os PUBLIC ../include)
target_link_libraries(rdmalib_os PUBLIC fmt::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

set_source_files_properties(installation.cpp PROPERTIES
  COMPILE_DEFINITIONS RFAAS_ROOT_FROM_LIBRARY="${rfaas_root_from_library}")
