find_package(GTest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(in_shards ${CMAKE_CURRENT_SOURCE_DIR}/support/in-shards)

# rfaas_test(NAME SOURCES ... LIBRARIES ... [NEEDS ...] [EXCEPT ...] [RDMA] [RDMA_EXTENDED ...]
#            [RDMA_WAITING ...] [RDMA_SHARDS count] [GUEST] [QUICK] [SHARDS count]
#            [TIMEOUT seconds])
#
# One GoogleTest program. NEEDS names the programs and function libraries that it runs. With RDMA,
# its cases with "verbs" or "Verbs" in their name become a second test, NAME.verbs, labelled rdma:
# scripts/test runs those on an RDMA device, or in the Soft-RoCE guest where there is none.
# RDMA_EXTENDED has patterns for those of them that run only with --extended, as NAME.verbs_rest.
# RDMA_WAITING names those that mostly wait out timeouts. They run side by side, as NAME.verbs_waiting.
# With GUEST, those with "InGuest" in their name become NAME.guest, which always runs in the guest.
# EXCEPT has patterns for cases that the test on this machine leaves out.
# QUICK adds that test to those of scripts/test --quick.
# SHARDS divides that test's cases, where they mostly wait, among processes that run side by side.
# RDMA_SHARDS does the same for NAME.verbs. In the guest it pays only for cases of a single thread.
function(rfaas_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "RDMA;GUEST;QUICK" "RDMA_SHARDS;SHARDS;TIMEOUT"
    "SOURCES;LIBRARIES;NEEDS;EXCEPT;RDMA_EXTENDED;RDMA_WAITING")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Assertions take far longer to optimise than to run.
  target_compile_options(${name} PRIVATE -Og -Wno-maybe-uninitialized)
  if(arg_NEEDS)
    add_dependencies(${name} ${arg_NEEDS})
  endif()
  set(elsewhere *verbs*:*Verbs*:*InGuest*)
  list(JOIN arg_EXCEPT : excepted)
  if(excepted)
    string(APPEND elsewhere :${excepted})
  endif()
  if(RFAAS_SANITIZE)
    math(EXPR arg_TIMEOUT "3 * ${arg_TIMEOUT}")
    # A sanitizer's shadow memory would not fit, or would be counted. The release build runs these.
    string(APPEND elsewhere :LargePayloads.*:*CountAgainstTheLeasesMemory*)
  endif()
  if(RFAAS_SANITIZE MATCHES thread)
    # ThreadSanitizer adds a thread to each process that wakes ten times a second.
    string(APPEND elsewhere :*UseNoCpu*)
  endif()
  if(arg_SHARDS AND NOT RFAAS_SANITIZE)
    set(launcher ${in_shards} ${arg_SHARDS})
  endif()
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${name}> --gtest_filter=-${elsewhere})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT})
  if(arg_QUICK)
    set_tests_properties(${name} PROPERTIES LABELS quick)
  endif()
  list(TRANSFORM arg_RDMA_EXTENDED APPEND /verbs)
  list(JOIN arg_RDMA_EXTENDED : rest)
  if(rest)
    add_test(NAME ${name}.verbs_rest COMMAND ${name} --gtest_filter=${rest})
    set_tests_properties(${name}.verbs_rest PROPERTIES LABELS "extended;rdma" TIMEOUT 1800)
  endif()
  list(TRANSFORM arg_RDMA_WAITING APPEND /verbs)
  list(JOIN arg_RDMA_WAITING : waiting)
  if(waiting)
    list(LENGTH arg_RDMA_WAITING count)
    add_test(NAME ${name}.verbs_waiting
      COMMAND ${in_shards} ${count} $<TARGET_FILE:${name}> --gtest_filter=${waiting})
    set_tests_properties(${name}.verbs_waiting PROPERTIES LABELS rdma TIMEOUT 900)
  endif()
  if(arg_RDMA_SHARDS)
    set(rdma_launcher ${in_shards} ${arg_RDMA_SHARDS})
  endif()
  if(arg_RDMA)
    add_test(NAME ${name}.verbs COMMAND ${rdma_launcher} $<TARGET_FILE:${name}>
      --gtest_filter=*verbs*:*Verbs*-*InGuest*:${rest}:${waiting})
    set_tests_properties(${name}.verbs PROPERTIES LABELS rdma TIMEOUT 1800)
  endif()
  if(arg_GUEST)
    add_test(NAME ${name}.guest COMMAND ${name} --gtest_filter=*InGuest*)
    set_tests_properties(${name}.guest PROPERTIES LABELS guest TIMEOUT 900)
  endif()
endfunction()

# Each folder is a suite.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
if(RFAAS_SANITIZE)
  # These drive scripts and command-line programs, and would add minutes to CI.
  list(FILTER suites EXCLUDE REGEX "/(portability|programs|scripts|slurm)/CMakeLists.txt$")
endif()
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
