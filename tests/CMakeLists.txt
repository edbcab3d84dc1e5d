# Each folder with a CMakeLists.txt holds programs that ctest runs. The Python tests run by pytest.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# For test_format_subprocess.py. It stands for a foreign library, so it has no sanitizers.
add_library(faulty_filter MODULE python/faulty_filter.c)
target_include_directories(faulty_filter SYSTEM PRIVATE ${TDB_HDF5_INCLUDE})
set_target_properties(faulty_filter PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
