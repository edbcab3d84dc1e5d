# The extension uses the stable ABI of Python 3.11, so one build serves every later version.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
add_library(tensordb_python MODULE ${extension_sources})
target_link_libraries(tensordb_python PRIVATE tensordb::static Python::Module)
# Calls stay inside this copy of the library, even if the process has loaded another.
target_link_options(tensordb_python PRIVATE -Wl,--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tensordb)
set_target_properties(tensordb_python PROPERTIES
                      PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

# Links to the sources make the package importable from the build folder.
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensordb tensordb/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensordb/${module} ${package}/${module} SYMBOLIC)
endforeach()

# With the entry points of pyproject.toml beside it, xarray finds it there too.
set(about ${CMAKE_CURRENT_BINARY_DIR}/tensordb-${PROJECT_VERSION}.dist-info)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyproject.toml)
file(READ ${PROJECT_SOURCE_DIR}/pyproject.toml settings)
string(REGEX MATCH "\\[project.entry-points.*:[A-Za-z]+\"\n" entry_points "${settings}")
string(REGEX REPLACE "project.entry-points.|\"" "" entry_points "${entry_points}")
file(WRITE ${about}/entry_points.txt "${entry_points}")
file(WRITE ${about}/METADATA "Metadata-Version: 2.1\nName: tensordb\nVersion: ${PROJECT_VERSION}\n")
