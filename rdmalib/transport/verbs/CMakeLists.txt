add_library(rdmalib_verbs STATIC
  device.cpp dialler.cpp handles.cpp handshake.cpp inbox.cpp link.cpp listener.cpp queue_pair.cpp
  send_queue.cpp sending.cpp verbs_connection.cpp)
target_link_libraries(rdmalib_verbs PUBLIC rdmalib_checks rdmalib_os PRIVATE PkgConfig::verbs)
