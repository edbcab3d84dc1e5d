# System libraries. Those that are slow to load are opened at first use, and only their headers
# are needed here.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# LMDB 1.0 cannot read the files of 0.9. xxHash's output is frozen from 0.8.
pkg_check_modules(TDB_LINKED REQUIRED IMPORTED_TARGET
                  lmdb<1.0 libzstd libxxhash>=0.8 sleef jansson)

find_path(TDB_RANDOM123_INCLUDE Random123/philox.h REQUIRED)

add_library(tensordb_dependencies INTERFACE)
target_include_directories(tensordb_dependencies SYSTEM INTERFACE ${TDB_RANDOM123_INCLUDE})
target_link_libraries(tensordb_dependencies INTERFACE
                      PkgConfig::TDB_LINKED Threads::Threads m ${CMAKE_DL_LIBS})
