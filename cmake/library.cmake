# The library, shared and static, from one set of objects.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
set(isa_sources ${sources})
list(FILTER isa_sources INCLUDE REGEX "/isa/[^/]*$")
file(GLOB program_sources CONFIGURE_DEPENDS src/format/subprocess/program/*.c)
list(REMOVE_ITEM sources ${isa_sources} ${program_sources})

set(objects)
function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  target_link_libraries(${name} PRIVATE tensordb_dependencies)
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

add_objects(tensordb_portable ${isa_sources})
target_compile_definitions(tensordb_portable PRIVATE TDB_ISA=portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_objects(tensordb_avx2 ${isa_sources})
  target_compile_definitions(tensordb_avx2 PRIVATE TDB_ISA=avx2)
  # Only SLEEF may fuse, and GCC would do it to complex numbers unasked.
  target_compile_options(tensordb_avx2 PRIVATE -march=haswell -mno-fma -mtune=skylake)

  # Only what measures faster so. Each is declared with TDB_ISA_DECLARE_WIDE.
  add_objects(tensordb_avx512 src/codec/isa/lanes.c src/codec/isa/scaling.c
              src/kernel/isa/cast.c src/kernel/isa/checksum.c src/kernel/isa/elementwise.c
              src/kernel/isa/fold.c src/kernel/isa/move.c src/exec/reduce/isa/products.c
              src/exec/reduce/isa/slots.c
              src/ops/product/isa/sparse_rows.c src/ops/window/isa/convolve.c
              src/ops/window/isa/folds.c src/ops/window/isa/ranked_windows.c
              src/ops/window/isa/sorted_windows.c src/sparse/isa/gaps.c)
  target_compile_definitions(tensordb_avx512 PRIVATE TDB_ISA=avx512)
  target_compile_options(tensordb_avx512 PRIVATE -march=haswell -mavx512vl -mavx512bw -mavx512dq
                         -mavx512vbmi -mtune=icelake-server -mprefer-vector-width=512)
endif()
add_objects(tensordb_core ${sources})
include(cmake/subprocess.cmake)

add_library(tensordb_static STATIC ${objects})
target_link_libraries(tensordb_static PRIVATE tensordb_dependencies)

add_library(tensordb_shared SHARED ${objects})
target_link_libraries(tensordb_shared PRIVATE tensordb_dependencies)
# The pool's threads run this code for as long as the process lives.
target_link_options(tensordb_shared PRIVATE -Wl,-z,nodelete)
set(symbols ${PROJECT_SOURCE_DIR}/cmake/symbols.map)
target_link_options(tensordb_shared PRIVATE -Wl,-Bsymbolic-functions -Wl,--version-script=${symbols})
set_target_properties(tensordb_shared PROPERTIES LINK_DEPENDS ${symbols}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

foreach(kind static shared)
  set_target_properties(tensordb_${kind} PROPERTIES OUTPUT_NAME tensordb)
  target_include_directories(tensordb_${kind} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  add_library(tensordb::${kind} ALIAS tensordb_${kind})
endforeach()
