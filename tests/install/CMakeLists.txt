# Nobody installs a sanitized build, and its library could not be linked without the same flags.
if(RFAAS_SANITIZE OR NOT RFAAS_INSTALL)
  return()
endif()

# The consumer is a project of its own. Here it is only held to our warnings and lint.
add_library(install_checks OBJECT layout.cpp consumer/client.cpp consumer/functions.c
  ${PROJECT_SOURCE_DIR}/examples/clients/squares.c)
target_link_libraries(install_checks PRIVATE rfaas::rfaaslib)

foreach(case IN ITEMS symbols moved deb fetch_content)
  add_test(NAME install.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${case}
    ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
  set_tests_properties(install.${case} PROPERTIES TIMEOUT 900 RESOURCE_LOCK install_manifest)
endforeach()
# It compiles the library a second time.
set_tests_properties(install.fetch_content PROPERTIES LABELS extended)
