# It counts heap allocations and registrations in whatever program links or preloads it.
add_library(counting SHARED counting.cpp)
target_link_libraries(counting PRIVATE rfaas::function ${CMAKE_DL_LIBS})
set_target_properties(counting PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries CXX_VISIBILITY_PRESET default)

rfaas_test(end_to_end_test RDMA SHARDS 2 TIMEOUT 900
  SOURCES calls_test.cpp errors_test.cpp fixture.cpp functions_test.cpp leases_test.cpp
          limits_test.cpp memory_test.cpp misbehaviour_test.cpp payloads_test.cpp peers_test.cpp
          routes_test.cpp vocabulary_test.cpp waiting_test.cpp withdrawal_test.cpp
  LIBRARIES counting test_support rdmalib_transport rdmalib_devices
  NEEDS rfaas_cli
  # These are about managers, loading and logs, where the transport plays next to no part.
  RDMA_EXTENDED *.TheNextNode* *.AFileThat* *.AMissingDependency* *.AWrongKey* *.ANodeNever*
                *.NobodyListening* *.ALeaseMayWait* *.ALogThatBlocks* *.AnExecutorIsReplacedWhile*
                *.ALeaseRecoversFromAShortage* *.AConstructorThat* *.ALibraryThatKeeps* *.AFlood*
                *.AMapsOwnQueueing* *.ADrainingNode* *.WorkersAreBound* *.WhatAFunctionPrints*
  RDMA_WAITING *.AClientThatDiesOrStops* *.AManagerOrExecutorThatDies* *.AManagerThatDiesOrStops*
               *.AnExecutorThatDiesOrStopsMidCall* *.AnExecutorThatDiesOrStopsWhileIdle*
               *.ALongFunctionIsNotMistaken*)

# As on InfiniBand with no IP address.
set(directly ${PROJECT_SOURCE_DIR}/tests/support/without-rdma-cm $<TARGET_FILE:end_to_end_test>)
add_test(NAME end_to_end_test.verbs_direct COMMAND ${directly}
  --gtest_filter=*Pipelined*/verbs:*InlineAndSlot*/verbs:*Crash*/verbs:*ExecutorThatDiesOrStopsMid*/verbs:*NeverLands/verbs)
add_test(NAME end_to_end_test.verbs_direct_whole COMMAND ${directly} --gtest_filter=*verbs*)
set_tests_properties(end_to_end_test.verbs_direct PROPERTIES LABELS guest TIMEOUT 600)
set_tests_properties(end_to_end_test.verbs_direct_whole PROPERTIES LABELS "extended;guest" TIMEOUT 1800)

add_executable(victim victim.cpp)
target_link_libraries(victim PRIVATE rfaas::rfaaslib)
add_dependencies(end_to_end_test victim)
