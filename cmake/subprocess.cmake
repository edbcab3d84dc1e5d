# The program that reads HDF5 and NetCDF files, and an object of the library that holds its bytes.
file(GLOB shared_sources CONFIGURE_DEPENDS src/base/*.c src/format/*/library.c src/format/hdf5/types.c)
add_library(tensordb_program_objects OBJECT ${program_sources} ${shared_sources})
target_include_directories(tensordb_program_objects PRIVATE include src)
target_link_libraries(tensordb_program_objects PRIVATE tensordb_dependencies)

# Dropping the functions that it does not call leaves it in need of only the C library.
target_compile_options(tensordb_program_objects PRIVATE -ffunction-sections -fdata-sections)
add_executable(tensordb_program $<TARGET_OBJECTS:tensordb_program_objects>)
target_link_options(tensordb_program PRIVATE -Wl,--gc-sections -s
                    $<TARGET_PROPERTY:tensordb_dependencies,INTERFACE_LINK_OPTIONS>)
target_link_libraries(tensordb_program PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
if(TDB_SANITIZE) # a fuzzer's tables keep every function
  target_link_libraries(tensordb_program PRIVATE tensordb_dependencies)
endif()

set(embedding ${PROJECT_BINARY_DIR}/program.c)
add_custom_command(OUTPUT ${embedding} DEPENDS tensordb_program ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:tensordb_program>
                           -DOUTPUT=${embedding} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake)
add_objects(tensordb_embedded ${embedding})
