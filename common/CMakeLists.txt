# The public headers that clients, executors and functions share. A function library needs no more.
add_library(rfaas_function INTERFACE)
add_library(rfaas::function ALIAS rfaas_function)
target_include_directories(rfaas_function INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/base/include>)
target_compile_features(rfaas_function INTERFACE cxx_std_20)

add_subdirectory(wire)
add_subdirectory(link)
add_subdirectory(loader)
add_subdirectory(settings)
add_subdirectory(program)
add_subdirectory(reports)
add_subdirectory(control)
