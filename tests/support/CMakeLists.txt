add_library(test_folders STATIC fake_host.cpp folder.cpp)
target_link_libraries(test_folders PUBLIC rfaas_base)

# What the suites that run real processes share. Linking it builds the programs that they run.
add_library(test_support STATIC container.cpp expectations.cpp inspect.cpp manager.cpp process.cpp)
target_link_libraries(test_support PUBLIC rfaaslib test_folders GTest::gtest)
file(WRITE ${PROJECT_BINARY_DIR}/tests/source-folder "${PROJECT_SOURCE_DIR}")
add_dependencies(test_support executor_manager rfaas_executor functions)

# Function libraries, which are built as tests/libraries/libNAME.so.
function(test_library name source)
  add_library(${name} MODULE libraries/${source})
  target_link_libraries(${name} PRIVATE rfaas::function ${ARGN})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries
    CXX_VISIBILITY_PRESET default SKIP_BUILD_RPATH ON)
  # Their faults are deliberate, and have to reach the executor as they would in production.
  target_compile_options(${name} PRIVATE -fno-sanitize=address,undefined)
  add_dependencies(test_support ${name})
endfunction()

add_library(nowhere_to_be_found SHARED libraries/dependency.c)
test_library(helpful helpful.cpp)
test_library(misbehaving misbehaving.cpp)
test_library(plain_c plain_c.c)
test_library(missing_symbol dependant.c)
test_library(missing_dependency dependant.c nowhere_to_be_found)
test_library(bad_start bad_start.cpp)
