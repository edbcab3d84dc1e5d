# What `cmake --install` and `cpack` deliver. The wheel and a parent project install their own.
if(SKBUILD OR NOT top_level)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(PROJECT_DESCRIPTION "Dense and sparse tensors in one file, under transactions")
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensordb)

set_target_properties(tensordb_shared PROPERTIES EXPORT_NAME shared)
install(TARGETS tensordb_shared EXPORT tensordb-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tensordb_static)
install(FILES include/tensordb.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs/ TYPE DOC OPTIONAL)
if(TDB_TOOL)
  install(TARGETS tensordb)
  install(FILES ${PROJECT_BINARY_DIR}/tensordb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 OPTIONAL)
  install(FILES tools/tensordb.bash RENAME tensordb
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

# Both descriptions find the files from their own place, so the installed tree may be moved.
set(static_needs ${TDB_LINKED_LIBRARIES} csv pthread m ${CMAKE_DL_LIBS})
list(JOIN static_needs " -l" static_flags)
file(RELATIVE_PATH up_to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tensordb.pc.in tensordb.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tensordb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

configure_package_config_file(cmake/tensordb-config.cmake.in tensordb-config.cmake
                              INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(tensordb-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tensordb-targets NAMESPACE tensordb:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tensordb-config.cmake
              ${PROJECT_BINARY_DIR}/tensordb-config-version.cmake DESTINATION ${package_folder})

get_target_property(definitions tensordb_dependencies INTERFACE_COMPILE_DEFINITIONS)
foreach(definition ${definitions})
  if(definition MATCHES "^(TDB_.*)_SONAME=")
    list(APPEND CPACK_TDB_ON_DEMAND ${${CMAKE_MATCH_1}_LIBRARY})
  endif()
endforeach()
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/on_demand_packages.cmake)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tensordb authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_PACKAGE_DESCRIPTION "The tensordb command, and the C library with its header.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
