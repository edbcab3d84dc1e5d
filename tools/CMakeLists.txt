# A project that fetches this one needs only the library.
option(TDB_TOOL "Build the tensordb command" ${top_level})
if(NOT TDB_TOOL)
  return()
endif()

add_library(tensordb_tool_dependencies INTERFACE)
link_system_library(tensordb_tool_dependencies EDIT histedit.h NAMES edit)
link_system_library(tensordb_tool_dependencies PNG png.h NAMES png
                    LEAST 1.6.22 MACROS PNG_LIBPNG_VER_STRING)
link_system_library(tensordb_tool_dependencies JANSSON jansson.h NAMES jansson)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS *.c)
add_executable(tensordb ${tool_sources})
target_include_directories(tensordb PRIVATE .)
target_link_libraries(tensordb PRIVATE tensordb::static tensordb_tool_dependencies m)
set_target_properties(tensordb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET tensordb POST_BUILD
                     COMMAND tensordb --manual > ${PROJECT_BINARY_DIR}/tensordb.1
                     BYPRODUCTS ${PROJECT_BINARY_DIR}/tensordb.1)
endif()
