# librfaas.so, the library that users link. It stands behind both rfaas::rfaaslib and
# rfaas::rdmalib, because the client uses rdmalib's internals and those must not be exported. It is
# linked from the static parts, so nothing is compiled twice.

add_library(rfaas_shared SHARED $<TARGET_OBJECTS:rfaaslib> $<TARGET_OBJECTS:rdmalib_memory>)
add_library(rfaas::rfaaslib ALIAS rfaas_shared)
target_link_libraries(rfaas_shared PUBLIC rfaas_function PRIVATE rfaaslib)
target_include_directories(rfaas_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/rdmalib/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/rfaaslib/include>)

add_library(rfaas_shared_rdmalib INTERFACE)
add_library(rfaas::rdmalib ALIAS rfaas_shared_rdmalib)
target_link_libraries(rfaas_shared_rdmalib INTERFACE rfaas_shared)

# Releases with the same major and minor number have the same ABI: rdmalib/api.hpp says what that
# covers. A new minor release may add options, and so has a new soname.
set(rfaas_abi ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(rfaas_shared PROPERTIES
  OUTPUT_NAME rfaas VERSION ${PROJECT_VERSION} SOVERSION ${rfaas_abi}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}
  LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in exports.map @ONLY)

# Its threads and fork handlers would outlive a dlclose.
target_link_options(rfaas_shared PRIVATE
  LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:-Bsymbolic-functions
  LINKER:-z,nodelete)
if(NOT RFAAS_SANITIZE)
  target_link_options(rfaas_shared PRIVATE LINKER:--no-undefined)
endif()

# Calls within the library cost what they would in a program. The hot thread-local words are marked
# one by one: -ftls-model would reach libstdc++'s too, and dlopen fails once those have been used.
foreach(part IN ITEMS rfaaslib rdmalib_memory)
  target_compile_options(${part} PRIVATE -fno-semantic-interposition)
endforeach()

# With both forms in one program, each would miss the other's pools. CMake now refuses that.
set_target_properties(rdmalib_memory PROPERTIES
  COMPATIBLE_INTERFACE_STRING RFAAS_LINKAGE INTERFACE_RFAAS_LINKAGE static)
set_target_properties(rfaas_shared PROPERTIES
  COMPATIBLE_INTERFACE_STRING RFAAS_LINKAGE INTERFACE_RFAAS_LINKAGE shared)

# Client::local() runs it, so whoever builds a client needs it too.
add_dependencies(rfaaslib executor_manager)
