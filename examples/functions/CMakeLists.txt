add_library(functions MODULE functions.cpp)
target_link_libraries(functions PRIVATE rfaas::function)
set_target_properties(functions PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples CXX_VISIBILITY_PRESET default)
