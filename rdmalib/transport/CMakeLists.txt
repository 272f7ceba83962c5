add_library(rdmalib_checks STATIC checks.cpp)
target_link_libraries(rdmalib_checks PUBLIC rdmalib_headers)

# What the back ends say of themselves. A process that spawns others links this alone.
add_library(rdmalib_devices STATIC backend.cpp cards.cpp devices.cpp rdma_ports.cpp settings.cpp)
target_link_libraries(rdmalib_devices PUBLIC rdmalib_headers)

add_library(rdmalib_transport STATIC
  transport.cpp
  socket/handshake.cpp socket/hello.cpp socket/keyed_domain.cpp socket/socket_connection.cpp
  socket/wake_set.cpp)
target_link_libraries(rdmalib_transport PUBLIC rdmalib_checks rdmalib_devices rdmalib_headers)

# Each back end adds its sources to those two.
file(GLOB backends CONFIGURE_DEPENDS */backend.cpp)
foreach(backend IN LISTS backends)
  cmake_path(GET backend PARENT_PATH folder)
  target_sources(rdmalib_devices PRIVATE ${backend})
  add_subdirectory(${folder})
endforeach()
