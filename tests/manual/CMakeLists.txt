if(RFAAS_SANITIZE OR NOT RFAAS_INSTALL)
  return()
endif()

foreach(case IN ITEMS readme tutorial guides messages links)
  add_test(NAME manual.${case}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.sh ${case} ${PROJECT_BINARY_DIR})
  set_tests_properties(manual.${case} PROPERTIES TIMEOUT 300 RESOURCE_LOCK install_manifest)
endforeach()
