add_library(soak_functions MODULE functions.cpp graph_functions.cpp)
target_link_libraries(soak_functions PRIVATE rfaas::function)
set_target_properties(soak_functions PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries CXX_VISIBILITY_PRESET default)

add_executable(soak_test caller.cpp client.cpp cluster.cpp cycles.cpp footprint.cpp graph_storm.cpp
                    job.cpp main.cpp random_graph.cpp storm.cpp)
target_link_libraries(soak_test PRIVATE test_support rfaas_program)
add_dependencies(soak_test soak_functions resource_manager)

foreach(transport shm tcp)
  add_test(NAME soak.${transport} COMMAND soak_test --transport ${transport})
  add_test(NAME lease_cycles.${transport} COMMAND soak_test --transport ${transport} --lease-cycles 200)
  add_test(NAME graph_soak.${transport} COMMAND soak_test --transport ${transport} --graphs 50 --faults 9)
  set_tests_properties(soak.${transport} lease_cycles.${transport} graph_soak.${transport}
    PROPERTIES TIMEOUT 300)
endforeach()

set_tests_properties(soak.shm graph_soak.shm PROPERTIES LABELS quick)

# The guest's emulated CPU gets longer timeouts and less work.
add_test(NAME soak.verbs COMMAND soak_test --transport verbs --calls 5000 --faults 8 --peer-timeout 4)
add_test(NAME lease_cycles.verbs COMMAND soak_test --transport verbs --lease-cycles 20 --peer-timeout 10)
add_test(NAME graph_soak.verbs
  COMMAND soak_test --transport verbs --graphs 6 --graph-size 20 --faults 2 --peer-timeout 10)
set_tests_properties(soak.verbs lease_cycles.verbs graph_soak.verbs PROPERTIES LABELS rdma TIMEOUT 900)

# scripts/test --extended runs these.
add_test(NAME long_soak.shm COMMAND soak_test --calls 100000000 --faults 2000 --peer-timeout 0.3 --seed 2)
add_test(NAME long_soak.tcp
  COMMAND soak_test --transport tcp --calls 2000000 --faults 200 --peer-timeout 0.3 --seed 3)
add_test(NAME long_soak.verbs
  COMMAND soak_test --transport verbs --calls 30000 --faults 24 --peer-timeout 3 --seed 2)
set_tests_properties(long_soak.shm long_soak.tcp PROPERTIES LABELS extended TIMEOUT 14400)
set_tests_properties(long_soak.verbs PROPERTIES LABELS "extended;rdma" TIMEOUT 3600)

foreach(transport shm tcp)
  add_test(NAME long_graph_soak.${transport}
    COMMAND soak_test --transport ${transport} --graphs 20000 --faults 1000 --seed 2)
  set_tests_properties(long_graph_soak.${transport} PROPERTIES LABELS extended TIMEOUT 3600)
endforeach()
add_test(NAME long_graph_soak.verbs
  COMMAND soak_test --transport verbs --graphs 200 --faults 30 --peer-timeout 10 --seed 2)
set_tests_properties(long_graph_soak.verbs PROPERTIES LABELS "extended;rdma" TIMEOUT 3600)
