add_library(rfaas_control STATIC
  dialler.cpp digest.cpp event_loop.cpp frame.cpp ids.cpp key_file.cpp keyring.cpp
  stream_peer.cpp message.cpp peer.cpp secret_file.cpp server.cpp sockets.cpp stream.cpp tls.cpp)
target_link_libraries(rfaas_control PUBLIC rfaas_wire rfaas_settings PRIVATE Boost::headers OpenSSL::SSL)
