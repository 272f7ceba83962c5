target_sources(rfaas_node PRIVATE
  bubblewrap.cpp container.cpp environment.cpp isolation.cpp plain_process.cpp sandbox.cpp)
