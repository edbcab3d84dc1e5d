# Finding a system library, with the header that belongs to it. Not every distribution has .pc files.

# Where PKG_CONFIG_PATH says that libraries are, besides CMAKE_PREFIX_PATH and the system's folders.
string(REPLACE ":" ";" described_folders "$ENV{PKG_CONFIG_PATH}")
list(TRANSFORM described_folders REPLACE "/pkgconfig/*$" "")

# The numbers that `macros` stand for in `header`, joined by dots.
function(read_version result header macros)
  foreach(macro ${macros})
    file(STRINGS ${header} line REGEX "^#[ \t]*define[ \t]+${macro}[ \t]" LIMIT_COUNT 1)
    if(line MATCHES "${macro}[^0-9]+([0-9.]+)")
      list(APPEND parts ${CMAKE_MATCH_1})
    endif()
  endforeach()
  list(JOIN parts . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Forgets what was found, so that the next run looks again.
function(refuse name)
  unset(TDB_${name}_LIBRARY CACHE)
  unset(TDB_${name}_INCLUDE CACHE)
  message(FATAL_ERROR ${ARGN})
endfunction()

# find_system_library(NAME HEADER NAMES file... [SUFFIXES folder...]
#                     [LEAST version [BELOW version] MACROS macro... [IN header]])
#
# Sets TDB_<NAME>_LIBRARY and TDB_<NAME>_INCLUDE, unless the user has. The header is taken only from
# the library's own prefix, and its version from the MACROS there, or IN another header.
function(find_system_library name header)
  cmake_parse_arguments(ARG "" "LEAST;BELOW;IN" "NAMES;SUFFIXES;MACROS" ${ARGN})
  list(GET ARG_NAMES -1 title)
  set(wanted "tensordb needs lib${title}")
  if(ARG_LEAST)
    string(APPEND wanted " ${ARG_LEAST} or later")
  endif()
  if(ARG_BELOW)
    string(APPEND wanted ", below ${ARG_BELOW}")
  endif()

  find_library(TDB_${name}_LIBRARY NAMES ${ARG_NAMES} NAMES_PER_DIR HINTS ${described_folders})
  set(library ${TDB_${name}_LIBRARY})
  if(NOT library)
    refuse(${name} "${wanted}, and finds none")
  endif()

  set(prefix /usr) # for what is in /lib
  if(library MATCHES "^(.+)/lib(64)?/")
    set(prefix ${CMAKE_MATCH_1})
  endif()
  find_path(TDB_${name}_INCLUDE ${header} PATH_SUFFIXES ${ARG_SUFFIXES}
            PATHS ${prefix}/include/${CMAKE_LIBRARY_ARCHITECTURE} ${prefix}/include
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  set(headers ${TDB_${name}_INCLUDE})
  if(NOT headers)
    refuse(${name} "${library} has no ${header} in ${prefix}/include. Install it there, or name its "
                   "folder in TDB_${name}_INCLUDE")
  endif()

  if(ARG_LEAST)
    if(NOT ARG_IN)
      set(ARG_IN ${header})
    endif()
    read_version(version ${headers}/${ARG_IN} "${ARG_MACROS}")
    if(version STREQUAL "")
      refuse(${name} "${wanted}, and ${headers}/${ARG_IN} states no version")
    elseif(version VERSION_LESS ARG_LEAST OR (ARG_BELOW AND NOT version VERSION_LESS ARG_BELOW))
      refuse(${name} "${wanted}, and ${library} is ${version}")
    endif()
  endif()
endfunction()

# Gives the interface `target` the headers, and a run path if the loader would not find the library.
# CMake's own run paths cover only what is linked, and only until it is installed.
function(use_library target name)
  target_include_directories(${target} SYSTEM INTERFACE ${TDB_${name}_INCLUDE})
  get_filename_component(folder ${TDB_${name}_LIBRARY} DIRECTORY)
  if(NOT CMAKE_CROSSCOMPILING AND NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    target_link_options(${target} INTERFACE -Wl,-rpath,${folder})
  endif()
endfunction()

# The arguments after `target` are those of find_system_library().
function(link_system_library target name)
  find_system_library(${name} ${ARGN})
  use_library(${target} ${name})
  target_link_libraries(${target} INTERFACE ${TDB_${name}_LIBRARY})
endfunction()
