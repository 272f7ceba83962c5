cmake_minimum_required(VERSION 3.22)
project(rfaas VERSION 0.3.0 LANGUAGES C CXX
        DESCRIPTION "Serverless functions for RDMA clusters")

option(RFAAS_BUILD_TOOLS "Build the resource manager, the rfaas command, examples and benchmarks"
       ${PROJECT_IS_TOP_LEVEL})
option(RFAAS_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RFAAS_INSTALL "Add rFaaS to what cmake --install installs" ON)
option(RFAAS_FABRIC "Build the fabric transport if libfabric is found" ON)
option(RFAAS_PYTHON "Build the Python package, which takes Python and nanobind" OFF)
option(RFAAS_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(RFAAS_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(base)
add_subdirectory(rdmalib)
add_subdirectory(common)
add_subdirectory(rfaaslib)
add_subdirectory(server/executor_manager)
add_subdirectory(executor)
include(cmake/SharedLibrary.cmake)

add_custom_target(rfaas_layers
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake
  COMMENT "Checking that no include points upward" VERBATIM)
add_dependencies(rfaas_base rfaas_layers)

if(RFAAS_BUILD_TOOLS OR RFAAS_BUILD_TESTS)
  add_subdirectory(server/resource_manager)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()

if(RFAAS_PYTHON)
  add_subdirectory(python)
endif()

if(RFAAS_INSTALL)
  include(cmake/Install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Package.cmake)
  endif()
endif()

if(RFAAS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
