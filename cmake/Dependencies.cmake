# Finds the system libraries, and names all that are missing at once, by their Debian packages.

set(missing_packages "")

# Defines the imported target deps::<name>.
function(sureload_dependency name package header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES opencv4 hdf5/serial openjpeg-2.5 OpenEXR)
  add_library(deps::${name} INTERFACE IMPORTED)
  set(found ${${name}_INCLUDE_DIR})
  foreach(library ${ARGN})
    find_library(${library}_LIBRARY ${library} PATH_SUFFIXES hdf5/serial)
    if(NOT ${library}_LIBRARY)
      set(found FALSE)
    endif()
    target_link_libraries(deps::${name} INTERFACE ${${library}_LIBRARY})
  endforeach()
  if(found)
    target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
    # OpenEXR's headers include Imath's by their bare names.
    if(name STREQUAL openexr)
      target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR}/../Imath)
    endif()
  else()
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

set(SURELOAD_OPENCV_LIBRARIES "" CACHE STRING "What the OpenCV plugin links, for a static OpenCV")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/libraries.txt)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/libraries.txt rows REGEX "^[a-z]")
foreach(row ${rows})
  separate_arguments(row UNIX_COMMAND "${row}")
  if(row MATCHES "^opencv;" AND SURELOAD_OPENCV_LIBRARIES)
    list(SUBLIST row 0 3 row)
    list(APPEND row ${SURELOAD_OPENCV_LIBRARIES})
  endif()
  sureload_dependency(${row})
endforeach()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "sureload needs libraries that are not installed. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${missing_packages}\n")
endif()

find_package(Threads REQUIRED)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES deps::xxhash)
check_cxx_source_compiles("#include <xxh_x86dispatch.h>
  int main() { return XXH3_64bits_dispatch(\"\", 0) == 0; }" SURELOAD_XXH_DISPATCH)
unset(CMAKE_REQUIRED_LIBRARIES)
