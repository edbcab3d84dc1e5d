# System libraries. Nothing is vendored.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# LMDB 1.0 cannot read the files of 0.9. xxHash's output is frozen from 0.8.
pkg_check_modules(TDB_LINKED REQUIRED IMPORTED_TARGET
                  lmdb<1.0 libzstd libxxhash>=0.8 sleef jansson zlib libdeflate)
find_library(TDB_CSV_LIBRARY csv REQUIRED)
find_path(TDB_RANDOM123_INCLUDE Random123/philox.h REQUIRED)

add_library(tensordb_dependencies INTERFACE)
target_include_directories(tensordb_dependencies SYSTEM INTERFACE ${TDB_RANDOM123_INCLUDE})
target_link_libraries(tensordb_dependencies INTERFACE PkgConfig::TDB_LINKED ${TDB_CSV_LIBRARY}
                      Threads::Threads m ${CMAKE_DL_LIBS})

# A library that is slow to load is opened at first use. The build needs its header, and defines
# TDB_<name>_SONAME so that the version opened is the one that the header describes.
function(load_on_demand name header)
  cmake_parse_arguments(ARG "" "" "NAMES;SUFFIXES" ${ARGN})
  find_path(TDB_${name}_INCLUDE ${header} PATH_SUFFIXES ${ARG_SUFFIXES} REQUIRED)
  find_library(TDB_${name}_LIBRARY NAMES ${ARG_NAMES} REQUIRED)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${TDB_${name}_LIBRARY} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^ \n]+)")
    message(FATAL_ERROR "${TDB_${name}_LIBRARY} is not a shared library")
  endif()
  target_include_directories(tensordb_dependencies SYSTEM INTERFACE ${TDB_${name}_INCLUDE})
  target_compile_definitions(tensordb_dependencies INTERFACE
                             TDB_${name}_SONAME="${CMAKE_MATCH_1}")
endfunction()

load_on_demand(BLAS cblas.h NAMES openblas SUFFIXES openblas)
load_on_demand(CURL curl/curl.h NAMES curl)
load_on_demand(ZIP zip.h NAMES zip)
load_on_demand(BLOSC blosc.h NAMES blosc)
load_on_demand(LZ4 lz4.h NAMES lz4)
load_on_demand(BZ2 bzlib.h NAMES bz2)
load_on_demand(LZMA lzma.h NAMES lzma)
load_on_demand(NETCDF netcdf.h NAMES netcdf)
load_on_demand(LZF lzf.h NAMES lzf SUFFIXES liblzf)
load_on_demand(HDF5 hdf5.h NAMES hdf5_serial hdf5 SUFFIXES hdf5/serial)
