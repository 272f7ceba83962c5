# How every target of this project is compiled, and where its file goes.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  else()
    add_compile_options(-O2)  # The build type is the other project's to choose.
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()

# The build folder is laid out like an install, so that the parts find each other alike in both.
if(NOT CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
elseif(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  file(RELATIVE_PATH CMAKE_INSTALL_LIBDIR ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_LIBDIR})
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(RELATIVE_PATH rfaas_root_from_library /prefix/${CMAKE_INSTALL_LIBDIR} /prefix)
string(REGEX REPLACE /$ "" rfaas_root_from_library ${rfaas_root_from_library})

# Dependencies outside the system's folders, as from modules or Spack, are still found once installed.
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wformat=2
  "$<$<COMPILE_LANGUAGE:CXX>:-Wold-style-cast;-Wnon-virtual-dtor;-Woverloaded-virtual>")
if(RFAAS_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(RFAAS_SANITIZE)
  add_compile_options(-fsanitize=${RFAAS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RFAAS_SANITIZE})
  # This check opens a pipe, and so reports sound objects in the tests that run out of descriptors.
  add_compile_options(-fno-sanitize=vptr)
endif()
add_link_options(LINKER:--as-needed)

# These are installed together, as include/.
set(rfaas_public_headers base common rdmalib rfaaslib)
list(TRANSFORM rfaas_public_headers REPLACE .+ ${PROJECT_SOURCE_DIR}/\\0/include/)

# Internal headers are included by their path from the project's root.
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(RFAAS_VERSION="${PROJECT_VERSION}")
