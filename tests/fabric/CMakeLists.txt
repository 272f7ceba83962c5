if(NOT TARGET rfaas_fabric)
  return()
endif()

add_library(strict_provider MODULE strict_endpoint.cpp strict_provider.cpp)
target_link_libraries(strict_provider PRIVATE PkgConfig::libfabric)
set_target_properties(strict_provider PROPERTIES
  OUTPUT_NAME strict-fi LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/providers)

# The shm provider crashes when it touches an endpoint that its own process has closed.
set(left_out *AfterTheOwnerHasClosed/shm *FreesBorrowedMemoryAtOnce/shm *ALargeLease*)
if(RFAAS_SANITIZE)
  list(APPEND left_out */net */shm */like_efa Nodes.* CardsOfLibfabric.* *64MiB* *LargeTransfer*)
endif()
rfaas_test(fabric_test EXCEPT ${left_out}
  SOURCES backends.cpp cards_test.cpp nodes_test.cpp protocol_test.cpp providers_test.cpp
          sharing_test.cpp
  LIBRARIES transport_conformance test_support
  NEEDS strict_provider parallel_invocations rfaas_cli warm_benchmarker)
set(known_leaks "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt'")
set_tests_properties(fabric_test PROPERTIES ENVIRONMENT "${known_leaks}")
target_include_directories(fabric_test SYSTEM PRIVATE $<TARGET_PROPERTY:PkgConfig::libfabric,INTERFACE_INCLUDE_DIRECTORIES>)

add_test(NAME large_lease.fabric COMMAND fabric_test --gtest_filter=*ALargeLease*)
set_tests_properties(large_lease.fabric PROPERTIES LABELS extended RUN_SERIAL ON TIMEOUT 1800)

# The end-to-end suite and the soak, on two providers.
add_library(quick_start MODULE quick_start.cpp)
target_link_libraries(quick_start PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(quick_start PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries CXX_VISIBILITY_PRESET default)

# fabric_run(NAME PROVIDER COMMAND...)
function(fabric_run name provider)
  set(variables RFAAS_TEST_FABRIC=${provider} FI_OFI_RXM_MSG_RX_SIZE=128 FI_UNIVERSE_SIZE=16)
  if(provider STREQUAL verbs)
    list(APPEND variables FI_OFI_RXM_BUFFER_SIZE=1024)  # Less for the emulated CPU to fill.
  endif()
  if(RFAAS_SANITIZE)
    list(APPEND variables "${known_leaks}")
  else()  # A sanitizer's library must be the first.
    list(APPEND variables LD_PRELOAD=$<TARGET_FILE:quick_start>)
  endif()
  add_test(NAME ${name}.fabric_${provider} COMMAND ${ARGN})
  set_tests_properties(${name}.fabric_${provider} PROPERTIES ENVIRONMENT "${variables}" TIMEOUT 900)
endfunction()

if(RFAAS_SANITIZE)
  fabric_run(end_to_end_test tcp end_to_end_test
    --gtest_filter=EndToEnd.Pipelined*:EndToEnd.PoolsMay*:EndToEnd.*ThatForks*:EndToEnd.*NeverLands*)
  return()
endif()
set(sharded ${in_shards} 4 $<TARGET_FILE:end_to_end_test>)
fabric_run(end_to_end_test tcp ${sharded} --gtest_filter=EndToEnd.*)
# Two tests demand that idle processes never wake. On net they back off, which fabric_test checks.
fabric_run(end_to_end_test net ${sharded} --gtest_filter=EndToEnd.*-*UseNoCpu*:*ClientSleeps*)
foreach(provider tcp net)
  fabric_run(soak ${provider} soak_test --transport fabric --fabric-provider ${provider}
             --calls 5000 --faults 8)
endforeach()
fabric_run(graph_test tcp graph_test --gtest_filter=EndToEnd.A*:EndToEnd.Values*)
fabric_run(long_soak tcp soak_test --transport fabric --fabric-provider tcp --calls 200000 --faults 60)
set_tests_properties(long_soak.fabric_tcp PROPERTIES LABELS extended)
fabric_run(lease_cycles net soak_test --transport fabric --fabric-provider net --lease-cycles 100)

# libfabric's verbs provider. In the guest the whole suites take minutes, so these are
# the cases in which a card's demands show. docs/fabric.md says how to run all.
fabric_run(fabric_test verbs fabric_test
  --gtest_filter=Choosing.Verbs*:*MessagesOf*/verbs:*Pieces*/verbs:*ManyWrites*/verbs:*OwnerHasClosed/verbs:*NoWakeUp*/verbs)
fabric_run(end_to_end_test verbs end_to_end_test
  --gtest_filter=EndToEnd.OneInput*:EndToEnd.*NeverLands*)
set_tests_properties(fabric_test.fabric_verbs end_to_end_test.fabric_verbs PROPERTIES LABELS rdma)
