# What a wheel holds besides the Python modules: the extension, the tool and the needs of both.
add_custom_target(wheel_contents DEPENDS tensordb_python tensordb)
install(TARGETS tensordb_python tensordb DESTINATION tensordb COMPONENT python)
install(PROGRAMS python/command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME tensordb COMPONENT python)

# auditwheel sees only what is linked. So each library that is opened at first use is opened through
# an empty one that links it, which auditwheel points at the copy that it carries and renames.
set(folder on_demand)
set(prefix needs-)
set_property(SOURCE src/base/dynamic.c APPEND PROPERTY COMPILE_DEFINITIONS
             TDB_LIBRARY_PREFIX="${folder}/${prefix}")
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")

get_target_property(definitions tensordb_dependencies INTERFACE_COMPILE_DEFINITIONS)
foreach(definition ${definitions})
  if(definition MATCHES "^TDB_(.*)_SONAME=\"(.*)\"")
    set(link needs_${CMAKE_MATCH_1})
    add_library(${link} MODULE ${PROJECT_BINARY_DIR}/empty.c)
    set_target_properties(${link} PROPERTIES PREFIX ${prefix} OUTPUT_NAME ${CMAKE_MATCH_2} SUFFIX "")
    target_link_options(${link} PRIVATE -Wl,--no-as-needed
                        $<TARGET_PROPERTY:tensordb_dependencies,INTERFACE_LINK_OPTIONS>)
    target_link_libraries(${link} PRIVATE ${TDB_${CMAKE_MATCH_1}_LIBRARY})
    add_dependencies(wheel_contents ${link})
    install(TARGETS ${link} DESTINATION tensordb/${folder} COMPONENT python)
  endif()
endforeach()
