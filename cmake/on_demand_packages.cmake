# Read by cpack. dpkg-shlibdeps sees only what is linked, so add the packages of the libraries that
# are opened at first use.
if(CPACK_GENERATOR STREQUAL "DEB")
  foreach(library ${CPACK_TDB_ON_DEMAND})
    get_filename_component(file ${library} REALPATH)
    string(REGEX REPLACE "^/usr/" "*/" pattern ${file}) # a package may list /usr/lib as /lib
    execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner)
    if(NOT owner MATCHES "^([^:]+):")
      message(FATAL_ERROR "${file} is not from a Debian package, so a .deb cannot depend on it")
    endif()
    list(APPEND packages ${CMAKE_MATCH_1})
  endforeach()
  list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
endif()
