# What goes into the wheel besides the Python sources. The package is laid out like an install.

set(programs executor_manager resource_manager rfaas_cli)
set(helpers rfaas_executor rfaas_probe)
foreach(optional IN ITEMS rfaas_fabric rfaas_symbolizer)
  if(TARGET ${optional})
    list(APPEND helpers ${optional})
  endif()
endforeach()
add_custom_target(rfaas_wheel)
add_dependencies(rfaas_wheel rfaas_python rfaas_shared ${programs} ${helpers})

foreach(target IN ITEMS rfaas_cli rfaas_executor rfaas_shared)
  target_link_libraries(${target} PRIVATE rdmalib_late_verbs)
endforeach()

install(TARGETS ${programs} DESTINATION rfaas/bin)
install(TARGETS ${helpers} DESTINATION rfaas/libexec/rfaas)
install(TARGETS rfaas_python_native rfaas_python_worker DESTINATION rfaas/lib)
# A wheel cannot hold links.
install(PROGRAMS $<TARGET_FILE:rfaas_shared> DESTINATION rfaas/lib
  RENAME $<TARGET_SONAME_FILE_NAME:rfaas_shared>)
# For compiling function libraries.
install(DIRECTORY ${rfaas_public_headers} DESTINATION rfaas/include)

find_program(PATCHELF patchelf REQUIRED)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python_EXECUTABLE}]]
  [[${CMAKE_CURRENT_LIST_DIR}/bundle.py]] [[${PATCHELF}]] \"\${CMAKE_INSTALL_PREFIX}/rfaas\")")
