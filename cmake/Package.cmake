# `cpack` makes the Debian package rfaas. The libfabric module is a second one, rfaas-fabric, so
# that only those who want it get libfabric and all that it depends on.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The rFaaS project" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})

# Named here, or else CPack would ignore the components' settings when there is only one.
set(CPACK_COMPONENTS_ALL rfaas)
if(TARGET rfaas_fabric)
  list(APPEND CPACK_COMPONENTS_ALL rfaas_fabric)
endif()
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_RFAAS_PACKAGE_NAME rfaas)
set(CPACK_DEBIAN_RFAAS_DESCRIPTION
  "The client library with its headers, the managers, the rfaas command and\nthe benchmarkers.")
set(CPACK_DEBIAN_RFAAS_PACKAGE_RECOMMENDS ibverbs-providers)
set(CPACK_DEBIAN_RFAAS_PACKAGE_SUGGESTS "rfaas-fabric, bubblewrap, podman, slurm-client")

# What a package that links librfaas.so comes to depend on: a release with the same soname.
math(EXPR next_minor "${PROJECT_VERSION_MINOR} + 1")
file(WRITE ${generated}/shlibs "librfaas ${rfaas_abi} "
  "rfaas (>= ${PROJECT_VERSION}), rfaas (<< ${PROJECT_VERSION_MAJOR}.${next_minor})\n")
set(CPACK_DEBIAN_RFAAS_PACKAGE_CONTROL_EXTRA ${generated}/shlibs
  ${packaging}/debian/postinst ${packaging}/debian/prerm ${packaging}/debian/triggers)

set(CPACK_DEBIAN_RFAAS_FABRIC_PACKAGE_NAME rfaas-fabric)
set(CPACK_DEBIAN_RFAAS_FABRIC_DESCRIPTION "The libfabric transport.")
set(CPACK_DEBIAN_RFAAS_FABRIC_PACKAGE_DEPENDS "rfaas (= ${PROJECT_VERSION})")

include(CPack)
