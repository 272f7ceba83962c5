target_sources(rdmalib_devices PRIVATE examine.cpp)

add_library(rdmalib_verbs OBJECT
  cm_dialler.cpp cm_link.cpp cm_listener.cpp completion_queue.cpp device.cpp direct.cpp
  direct_link.cpp handles.cpp handshake.cpp inbox.cpp queue_pair.cpp send_queue.cpp sending.cpp
  verbs.cpp verbs_connection.cpp)
target_link_libraries(rdmalib_verbs PRIVATE rdmalib_headers PkgConfig::verbs)
target_sources(rdmalib_transport PRIVATE $<TARGET_OBJECTS:rdmalib_verbs>)
target_link_libraries(rdmalib_transport PRIVATE PkgConfig::verbs)

# A program or module that links this too does not need rdma-core in order to start.
add_library(rdmalib_late_verbs OBJECT EXCLUDE_FROM_ALL late_binding.cpp)
target_include_directories(rdmalib_late_verbs SYSTEM PRIVATE ${verbs_INCLUDE_DIRS})
target_link_libraries(rdmalib_late_verbs PUBLIC ${CMAKE_DL_LIBS})
