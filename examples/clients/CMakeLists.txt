# A project by itself, with no C++ in it, that uses an installed rFaaS.
cmake_minimum_required(VERSION 3.22)
project(squares LANGUAGES C Fortran)
find_package(rfaas CONFIG REQUIRED)

add_executable(squares_c squares.c)
target_link_libraries(squares_c PRIVATE rfaas::rfaaslib)

add_executable(squares_fortran squares.f90)
target_link_libraries(squares_fortran PRIVATE rfaas::rfaaslib)
