# Part of rFaaS's own build, or a project by itself that uses an installed rFaaS.
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  project(rfaas_examples LANGUAGES C CXX)
  find_package(PkgConfig REQUIRED)
  find_package(rfaas CONFIG REQUIRED)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  add_compile_definitions(RFAAS_VERSION="${rfaas_VERSION}")
else()
  add_subdirectory(functions)
  option(RFAAS_BUILD_EXAMPLES "Build the example applications even without the tests" OFF)
  if(NOT RFAAS_BUILD_EXAMPLES AND (RFAAS_SANITIZE OR NOT RFAAS_BUILD_TESTS))
    return()
  endif()
endif()

# From here on, rFaaS's internal headers are out of reach.
set_directory_properties(PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_custom_target(examples)
add_library(example_support STATIC support/files.cpp support/flags.cpp support/report.cpp)
target_link_libraries(example_support PUBLIC rfaas::rfaaslib)

# example(NAME CALLER source FUNCTIONS sources... [USES libraries...] [CALLER_USES libraries...])
#
# The program NAME, and libNAME.so for its workers. The functions are compiled once and linked into
# both, so that the local computation runs the very code that the workers do.
function(example name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "CALLER" "FUNCTIONS;USES;CALLER_USES")
  add_library(${name}_functions OBJECT ${arg_FUNCTIONS})
  target_link_libraries(${name}_functions PUBLIC rfaas::function ${arg_USES})
  add_library(${name}_library MODULE)
  target_link_libraries(${name}_library PRIVATE ${name}_functions)
  set_target_properties(${name}_library PROPERTIES OUTPUT_NAME ${name})
  add_executable(${name} ${arg_CALLER})
  target_link_libraries(${name} PRIVATE ${name}_functions example_support ${arg_CALLER_USES})
  add_dependencies(${name} ${name}_library)
  add_dependencies(examples ${name})
  set_property(GLOBAL APPEND PROPERTY RFAAS_EXAMPLES ${name})
endfunction()

function(leave_out names needed)
  message(NOTICE "Examples: leaving out ${names}, for want of ${needed}")
endfunction()

example(break_even CALLER break_even/main.cpp FUNCTIONS break_even/work.cpp)
example(cholesky CALLER cholesky/main.cpp FUNCTIONS cholesky/tiles.cpp)
example(regression CALLER regression/main.cpp FUNCTIONS regression/descent.cpp)

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_FOUND)
  example(black_scholes CALLER black_scholes/main.cpp FUNCTIONS black_scholes/price.cpp
          CALLER_USES OpenMP::OpenMP_CXX)
  example(jacobi CALLER jacobi/main.cpp FUNCTIONS jacobi/rows.cpp CALLER_USES OpenMP::OpenMP_CXX)
else()
  leave_out("black_scholes and jacobi" OpenMP)
endif()

pkg_check_modules(codecs QUIET IMPORTED_TARGET libturbojpeg libpng libexif)
if(codecs_FOUND)
  add_library(example_pictures STATIC pictures/codecs.cpp pictures/picture.cpp)
  target_link_libraries(example_pictures PRIVATE PkgConfig::codecs)
  target_compile_features(example_pictures PUBLIC cxx_std_20)
  example(thumbnailer CALLER thumbnailer/main.cpp FUNCTIONS thumbnailer/thumbnail.cpp
          USES example_pictures)
else()
  leave_out("thumbnailer and classifier" "TurboJPEG, libpng or libexif")
endif()

# Debian ships OpenCV's own CMake package only with the whole of OpenCV.
find_path(OPENCV_HEADERS opencv2/dnn.hpp PATH_SUFFIXES opencv4)
find_library(OPENCV_CORE opencv_core)
find_library(OPENCV_DNN opencv_dnn)
if(NOT (OPENCV_HEADERS AND OPENCV_CORE AND OPENCV_DNN))
  leave_out(classifier "OpenCV's DNN module")
elseif(codecs_FOUND)
  example(classifier CALLER classifier/main.cpp FUNCTIONS classifier/model.cpp
          USES example_pictures ${OPENCV_DNN} ${OPENCV_CORE})
  target_include_directories(classifier_functions SYSTEM PRIVATE ${OPENCV_HEADERS})
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  example(primes_mpi CALLER primes_mpi/main.cpp FUNCTIONS primes_mpi/count.cpp
          CALLER_USES MPI::MPI_CXX)
else()
  leave_out(primes_mpi MPI)
endif()

# One caller serves both languages.
add_library(smooth_caller OBJECT smooth/main.cpp)
target_link_libraries(smooth_caller PRIVATE example_support)
example(smooth_c CALLER $<TARGET_OBJECTS:smooth_caller> FUNCTIONS smooth/smooth.c)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  example(smooth_fortran CALLER $<TARGET_OBJECTS:smooth_caller> FUNCTIONS smooth/smooth.f90)
  # The directory's warning flags are for C and C++.
  set_target_properties(smooth_fortran_functions PROPERTIES COMPILE_OPTIONS
    "$<$<Fortran_COMPILER_ID:GNU>:-std=f2018;-Wall;-Wextra;$<$<BOOL:${RFAAS_WARNINGS_AS_ERRORS}>:-Werror>>")
else()
  leave_out(smooth_fortran "a Fortran compiler")
  unset(CMAKE_Fortran_COMPILER CACHE)  # So that one installed later is found.
endif()
