add_library(scripted_library MODULE scripted_library.cpp)

rfaas_test(executor_manager_test GUEST
  SOURCES bookkeeping_test.cpp harness.cpp leases_test.cpp sandbox_test.cpp
  LIBRARIES rfaas_node test_support
  NEEDS rfaas_cli scripted_library)
target_compile_definitions(executor_manager_test PRIVATE
  EXECUTOR_PROGRAM="$<TARGET_FILE:rfaas_executor>"
  SCRIPTED_LIBRARY="$<TARGET_FILE:scripted_library>"
  MAKE_IMAGE="${CMAKE_CURRENT_SOURCE_DIR}/make-image")
