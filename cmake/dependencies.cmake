# System libraries, each with its least version. Nothing is vendored.
include(${CMAKE_CURRENT_LIST_DIR}/finding.cmake)
find_package(Threads REQUIRED)
add_library(tensordb_dependencies INTERFACE)

function(link_always name)
  link_system_library(tensordb_dependencies ${name} ${ARGN})
  set(linked_libraries ${linked_libraries} ${TDB_${name}_LIBRARY} PARENT_SCOPE)
endfunction()

# LMDB 1.0 cannot read the files of 0.9. xxHash's output is frozen from 0.8.
link_always(LMDB lmdb.h NAMES lmdb LEAST 0.9.24 BELOW 1.0
            MACROS MDB_VERSION_MAJOR MDB_VERSION_MINOR MDB_VERSION_PATCH)
link_always(ZSTD zstd.h NAMES zstd LEAST 1.4 MACROS ZSTD_VERSION_MAJOR ZSTD_VERSION_MINOR)
link_always(XXHASH xxhash.h NAMES xxhash LEAST 0.8 MACROS XXH_VERSION_MAJOR XXH_VERSION_MINOR)
link_always(SLEEF sleef.h NAMES sleef LEAST 3.5 MACROS SLEEF_VERSION_MAJOR SLEEF_VERSION_MINOR)
link_always(JANSSON jansson.h NAMES jansson LEAST 2.13 MACROS JANSSON_VERSION)
link_always(ZLIB zlib.h NAMES z LEAST 1.2.11 MACROS ZLIB_VERSION)
link_always(DEFLATE libdeflate.h NAMES deflate LEAST 1.7 MACROS LIBDEFLATE_VERSION_STRING)
link_always(CSV csv.h NAMES csv LEAST 3.0.3 MACROS CSV_MAJOR CSV_MINOR CSV_RELEASE)
# Where GNU's libiconv is among them, as with conda, its header hides that of the C library.
find_library(TDB_ICONV_LIBRARY iconv HINTS ${described_folders})
if(TDB_ICONV_LIBRARY)
  link_always(ICONV iconv.h NAMES iconv)
endif()
target_link_libraries(tensordb_dependencies INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

find_path(TDB_RANDOM123_INCLUDE Random123/philox.h REQUIRED)
target_include_directories(tensordb_dependencies SYSTEM INTERFACE ${TDB_RANDOM123_INCLUDE})

# A library that is slow to load is opened at first use. The build needs its header, and defines
# TDB_<name>_SONAME so that the version opened is the one that the header describes.
function(load_on_demand name)
  find_system_library(${name} ${ARGN})
  use_library(tensordb_dependencies ${name})
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${TDB_${name}_LIBRARY} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^ \n]+)")
    refuse(${name} "${TDB_${name}_LIBRARY} is not a shared library")
  endif()
  target_compile_definitions(tensordb_dependencies INTERFACE
                             TDB_${name}_SONAME="${CMAKE_MATCH_1}")
endfunction()

load_on_demand(BLAS cblas.h NAMES openblas SUFFIXES openblas
               LEAST 0.3.13 MACROS OPENBLAS_VERSION IN openblas_config.h)
load_on_demand(CURL curl/curl.h NAMES curl LEAST 7.75 MACROS LIBCURL_VERSION IN curl/curlver.h)
load_on_demand(ZIP zip.h NAMES zip LEAST 1.7 MACROS LIBZIP_VERSION IN zipconf.h)
load_on_demand(BLOSC blosc.h NAMES blosc LEAST 1.16 MACROS BLOSC_VERSION_STRING)
load_on_demand(LZ4 lz4.h NAMES lz4 LEAST 1.9 MACROS LZ4_VERSION_MAJOR LZ4_VERSION_MINOR)
load_on_demand(BZ2 bzlib.h NAMES bz2)
load_on_demand(LZMA lzma.h NAMES lzma
               LEAST 5.2 MACROS LZMA_VERSION_MAJOR LZMA_VERSION_MINOR IN lzma/version.h)
load_on_demand(NETCDF netcdf.h NAMES netcdf LEAST 4.7.4 MACROS NC_VERSION IN netcdf_meta.h)
load_on_demand(LZF lzf.h NAMES lzf SUFFIXES liblzf)
load_on_demand(HDF5 hdf5.h NAMES hdf5_serial hdf5 SUFFIXES hdf5/serial
               LEAST 1.10.6 MACROS H5_VERS_MAJOR H5_VERS_MINOR H5_VERS_RELEASE IN H5public.h)
