pkg_check_modules(TDB_TOOL REQUIRED IMPORTED_TARGET libedit libpng jansson)

file(GLOB tool_sources CONFIGURE_DEPENDS *.c)
add_executable(tensordb ${tool_sources})
target_link_libraries(tensordb PRIVATE tensordb::static PkgConfig::TDB_TOOL m)
set_target_properties(tensordb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
