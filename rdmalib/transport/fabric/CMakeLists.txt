target_sources(rdmalib_devices PRIVATE slingshot.cpp)
target_sources(rdmalib_transport PRIVATE side_channel.cpp)  # Fuzzed in every build.

if(RFAAS_FABRIC)
  pkg_check_modules(libfabric IMPORTED_TARGET GLOBAL libfabric>=1.11)
endif()
if(NOT RFAAS_FABRIC OR NOT libfabric_FOUND)
  message(STATUS "Building without the fabric transport")
  target_sources(rdmalib_devices PRIVATE absent.cpp)
  return()
endif()

# The transport needs only libfabric's headers: nearly all of its calls go through function tables.
target_sources(rdmalib_devices PRIVATE library.cpp providers.cpp)
target_sources(rdmalib_transport PRIVATE
  alarm.cpp fabric.cpp fabric_connection.cpp fabric_domain.cpp inbox.cpp port.cpp receives.cpp
  send_queue.cpp sending.cpp)
foreach(part IN ITEMS rdmalib_devices rdmalib_transport)
  target_include_directories(${part} SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
endforeach()
target_link_libraries(rdmalib_devices PRIVATE ${CMAKE_DL_LIBS})

# This alone links the library, and hands over the rest.
add_library(rfaas_fabric MODULE module.cpp)
target_link_libraries(rfaas_fabric PRIVATE PkgConfig::libfabric)
set_target_properties(rfaas_fabric PROPERTIES
  PREFIX "" OUTPUT_NAME fabric LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/rfaas
  INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(rdmalib_transport rfaas_fabric)
