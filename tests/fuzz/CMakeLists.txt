# Each target is linked twice: with replay.c, for test_fuzz_seeds.py, and with Clang's libFuzzer.
add_library(fuzz_support OBJECT fuzz.c)
add_library(fuzz_replay OBJECT replay.c)
target_link_libraries(fuzz_support PUBLIC tensordb::static)
target_link_libraries(fuzz_replay PUBLIC tensordb::static)

add_custom_target(fuzzers)
foreach(name codec folder import language pages parcel records remote)
  add_library(fuzz_${name}_object OBJECT ${name}.c)
  target_include_directories(fuzz_${name}_object PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fuzz_${name}_object PRIVATE tensordb::static tensordb_dependencies)

  add_executable(replay_${name})
  target_link_libraries(replay_${name} PRIVATE fuzz_${name}_object fuzz_support fuzz_replay)

  add_executable(fuzz_${name} EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_object fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
