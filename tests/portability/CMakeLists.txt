add_executable(as_linux_4_18 as_linux_4_18.cpp)
target_link_libraries(as_linux_4_18 PRIVATE rfaas_base)

# The suites that start, watch and kill processes, and that place memory.
foreach(suite IN ITEMS end_to_end_test executor_manager_test memory_test)
  # This machine's own bubblewrap and Podman, which tenants need too, rely on its own kernel.
  set(filter -*verbs*:*Verbs*:*InGuest*:*/bubblewrap:*/container:Tenants.*:LargePayloads.*)
  if(suite STREQUAL end_to_end_test)
    string(APPEND filter :*/tcp)
  endif()
  add_test(NAME old_kernel.${suite}
    COMMAND as_linux_4_18 $<TARGET_FILE:${suite}> --gtest_filter=${filter})
  set_tests_properties(old_kernel.${suite} PROPERTIES TIMEOUT 600)
endforeach()

add_test(NAME old_glibc.symbols COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-symbols ${PROJECT_BINARY_DIR})

# Each of these builds the project once more, and runs suites of that build.
add_test(NAME old_glibc.build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-old-glibc)
add_test(NAME aarch64 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on-aarch64)
add_test(NAME asan_on_verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sanitize-verbs)
add_test(NAME tsan COMMAND ${PROJECT_SOURCE_DIR}/scripts/test --preset tsan --host-only)
set_tests_properties(old_glibc.build aarch64 asan_on_verbs tsan PROPERTIES
  LABELS extended RESOURCE_LOCK compiler TIMEOUT 7200)
