cmake_minimum_required(VERSION 3.18)

file(STRINGS include/tensordb.h version_line REGEX "define TDB_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tensordb VERSION ${version} LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(TDB_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(TDB_WERROR "Treat warnings as errors" ${top_level})
option(TDB_PYTHON "Build the Python extension module" OFF)
set(TDB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers $<$<BOOL:${TDB_WERROR}>:-Werror>)
# GCC mistakes an array of TDB_MAX_RANK that is filled up to the rank for an uninitialised one.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Kernels join conditions with | on purpose, since that needs no branch.
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-bitwise-instead-of-logical>)
# Results must not depend on the compiler's choice of fused operations. Nothing reads errno or the
# exception flags after arithmetic, and saying so lets loops with conditions vectorise.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)
if(TDB_SANITIZE)
  add_compile_options(-fsanitize=${TDB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TDB_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/library.cmake)
add_subdirectory(tools)
include(cmake/install.cmake)

if(TDB_PYTHON OR (TDB_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()
if(SKBUILD AND top_level)
  include(cmake/wheel.cmake)
endif()

if(TDB_BUILD_TESTS)
  enable_testing()
  if(CMAKE_CROSSCOMPILING) # the other tests start programs, which an emulator does not follow
    add_subdirectory(tests/c)
  else()
    add_subdirectory(bench)
    add_subdirectory(examples)
    add_subdirectory(tests)
  endif()
endif()
