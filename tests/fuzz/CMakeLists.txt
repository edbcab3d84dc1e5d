# libFuzzer targets. tests/fuzz/run builds them with Clang and runs them.
add_custom_target(fuzzers)
foreach(name codec import language pages parcel records zarr)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.c fuzz.c)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fuzz_${name} PRIVATE tensordb::static)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
