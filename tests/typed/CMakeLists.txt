add_library(typed MODULE typed_library.cpp)
add_library(version_1 MODULE version_1_library.c)
foreach(name typed version_1)
  target_link_libraries(${name} PRIVATE rfaas::function)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/libraries)
endforeach()

rfaas_test(typed_test QUICK RDMA
  SOURCES calls_test.cpp encoding_test.cpp signatures.cpp state_test.cpp ../end_to_end/fixture.cpp
  LIBRARIES counting test_support
  NEEDS typed version_1
  # Only large arguments and results travel in a way of their own on a card.
  RDMA_EXTENDED *.AFunction* *.ALibrary* *.ASmall* *.AState* *.ACallback* *.AWorker* *.Calls*
                *.Threads* *.ADrain*)

if(NOT RFAAS_SANITIZE)
  find_program(RFAAS_CLANG NAMES clang++-19 clang++)
  add_test(NAME typed.compile_errors
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.sh ${CMAKE_CXX_COMPILER})
  if(RFAAS_CLANG)
    add_test(NAME typed.signatures_under_clang
      COMMAND ${RFAAS_CLANG} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}
              -I${PROJECT_SOURCE_DIR}/common/include ${CMAKE_CURRENT_SOURCE_DIR}/signatures.cpp)
  endif()
endif()
