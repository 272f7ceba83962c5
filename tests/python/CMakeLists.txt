if(NOT RFAAS_PYTHON)
  return()
endif()

add_library(python_functions MODULE functions.cpp)
target_link_libraries(python_functions PRIVATE rfaas::function)

set(pytest ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
  ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider -o faulthandler_timeout=200)
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(suite IN LISTS suites)
  string(REGEX REPLACE "test_(.*).py" "\\1" name ${suite})
  set(beside "")
  set(flags "")
  if(name STREQUAL slurm)
    set(beside ${PROJECT_SOURCE_DIR}/tests/slurm/private-cluster)
  elseif(name STREQUAL cpython)
    set(beside ${CMAKE_CURRENT_SOURCE_DIR}/with-cpython-tests)
    set(flags --numprocesses=4)  # They mostly sleep.
  endif()
  add_test(NAME python.${name} COMMAND ${beside} ${pytest} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
  set_tests_properties(python.${name} PROPERTIES TIMEOUT 300)
endforeach()

set_tests_properties(python.futures python.native PROPERTIES LABELS quick)

add_test(NAME python.verbs COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/on_verbs.py)
set_tests_properties(python.verbs PROPERTIES LABELS "extended;rdma" TIMEOUT 1800)

# Each of these builds a wheel.
foreach(case IN ITEMS venv conda)
  add_test(NAME python.wheel.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try-wheel ${case})
  set_tests_properties(python.wheel.${case} PROPERTIES
    LABELS extended RESOURCE_LOCK compiler TIMEOUT 3600)
endforeach()
