target_sources(rdmalib_transport PRIVATE frame.cpp inbox.cpp outbox.cpp tcp.cpp tcp_connection.cpp)
