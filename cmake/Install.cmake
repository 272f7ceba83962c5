# What `cmake --install` puts where. No file names the prefix, so the tree can be moved. Only the
# library's folder can be chosen: the parts find each other through bin/ and libexec/rfaas/.

include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rfaas)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

# The library and its headers.
set_target_properties(rfaas_shared PROPERTIES EXPORT_NAME rfaaslib)
set_target_properties(rfaas_shared_rdmalib PROPERTIES EXPORT_NAME rdmalib)
set_target_properties(rfaas_function PROPERTIES EXPORT_NAME function)
install(TARGETS rfaas_shared rfaas_shared_rdmalib rfaas_function EXPORT rfaas
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION include)
install(DIRECTORY ${rfaas_public_headers} DESTINATION include)

# The CMake package. The headers need no other package, so the list of targets is all of it.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rfaas)
install(EXPORT rfaas NAMESPACE rfaas:: FILE rfaasConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${generated}/rfaasConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/rfaasConfigVersion.cmake DESTINATION ${package_folder})

foreach(name IN ITEMS rfaas rfaas-function)
  configure_file(${packaging}/${name}.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# What Client::local() runs.
install(TARGETS executor_manager DESTINATION bin)
install(TARGETS rfaas_executor DESTINATION libexec/rfaas)
if(TARGET rfaas_symbolizer)
  install(TARGETS rfaas_symbolizer DESTINATION libexec/rfaas)
endif()
if(TARGET rfaas_fabric)
  install(TARGETS rfaas_fabric DESTINATION libexec/rfaas COMPONENT rfaas_fabric)
endif()

if(NOT TARGET rfaas_cli)
  return()
endif()

set(client_programs rfaas_cli cold_benchmarker parallel_invocations warm_benchmarker)
set_property(TARGET ${client_programs} APPEND PROPERTY
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS ${client_programs} resource_manager DESTINATION bin)
install(TARGETS functions rfaas_probe DESTINATION libexec/rfaas)

install(DIRECTORY config DESTINATION share/rfaas)
install(FILES examples/one_job.sbatch DESTINATION share/rfaas)
install(FILES README.md DESTINATION share/doc/rfaas)
install(DIRECTORY docs DESTINATION share/doc/rfaas)
install(DIRECTORY ${packaging}/systemd/ DESTINATION lib/systemd/system)
install(FILES ${packaging}/sysusers.conf DESTINATION lib/sysusers.d RENAME rfaas.conf)
