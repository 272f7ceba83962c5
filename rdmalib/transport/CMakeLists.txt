add_library(rdmalib_checks STATIC checks.cpp)
target_link_libraries(rdmalib_checks PUBLIC rdmalib_os)

add_library(rdmalib_transport STATIC
  transport.cpp
  socket/handshake.cpp socket/hello.cpp socket/keyed_domain.cpp socket/socket_connection.cpp
  socket/wake_set.cpp
  shm/layout.cpp shm/regions.cpp shm/shm.cpp shm/shm_connection.cpp
  tcp/frame.cpp tcp/inbox.cpp tcp/outbox.cpp tcp/tcp.cpp tcp/tcp_connection.cpp)
target_link_libraries(rdmalib_transport PUBLIC rdmalib_checks rdmalib_devices rdmalib_os)

add_subdirectory(fabric)
add_subdirectory(verbs)
target_link_libraries(rdmalib_transport PRIVATE rdmalib_verbs)
