file(GLOB tool_sources CONFIGURE_DEPENDS *.c)
add_executable(tensordb ${tool_sources})
target_link_libraries(tensordb PRIVATE tensordb::static)
set_target_properties(tensordb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
