# A user's project. It finds an install, or fetches rFaaS from the git repository at RFAAS_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

if(RFAAS_URL)
  include(FetchContent)
  FetchContent_Declare(rfaas GIT_REPOSITORY ${RFAAS_URL} GIT_TAG main)
  FetchContent_MakeAvailable(rfaas)
else()
  find_package(rfaas 0.1 CONFIG REQUIRED)
endif()

add_library(functions MODULE functions.c)
target_link_libraries(functions PRIVATE rfaas::function)

add_executable(client client.cpp)
target_link_libraries(client PRIVATE rfaas::rfaaslib rfaas::rdmalib)
