add_executable(transport_peer peer.cpp)
target_link_libraries(transport_peer PRIVATE rdmalib_transport)

# The cases that every back end passes. conformance.hpp says how one joins.
add_library(transport_conformance OBJECT conformance.cpp conformance_connections.cpp
            conformance_memory.cpp conformance_messages.cpp)
target_link_libraries(transport_conformance PUBLIC rdmalib_transport GTest::gtest)
target_compile_definitions(transport_conformance PRIVATE
                           TRANSPORT_PEER="$<TARGET_FILE:transport_peer>")
add_dependencies(transport_conformance transport_peer)

rfaas_test(transport_test QUICK RDMA RDMA_SHARDS 2 GUEST
  SOURCES allocations.cpp backends.cpp backoff_test.cpp cards_test.cpp handshake_test.cpp shm_test.cpp tcp_test.cpp
  LIBRARIES transport_conformance test_folders)
# Inlined into its callers, its operator delete would look to the compiler like a mismatch.
set_source_files_properties(allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
