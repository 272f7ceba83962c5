get_property(built GLOBAL PROPERTY RFAAS_EXAMPLES)
if(NOT built)
  return()
endif()

add_library(wrong_answers MODULE wrong_answers.c)
target_link_libraries(wrong_answers PRIVATE rfaas::function)
set_target_properties(wrong_answers PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries)

rfaas_test(examples_test RDMA
  SOURCES examples_test.cpp
  LIBRARIES test_support
  NEEDS examples resource_manager wrong_answers)
list(JOIN built " " names)
target_compile_definitions(examples_test PRIVATE "BUILT_EXAMPLES=\" ${names} \"")
if(TARGET example_pictures)
  target_sources(examples_test PRIVATE onnx.cpp pictures_test.cpp)
  target_link_libraries(examples_test PRIVATE example_pictures)
endif()
