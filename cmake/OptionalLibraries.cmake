# Makes libsureload_<name>.so for each optional library that is found. Its code is
# codecs/plugins/<name>.cc. Where there is no such file it only links the library, so that loading
# it gives the very version whose headers the readers in codecs/libraries were compiled against.
#
# Sets `plugins` to those targets and `absent_readers` to a pattern for the sources that cannot be
# built. Gives sureload_optional the headers, SURELOAD_HAS_<NAME> and SURELOAD_ABSENT_LIBRARIES.

set(SURELOAD_WITHOUT "" CACHE STRING "Optional libraries to leave out, such as hdf5;laszip")

add_library(sureload_optional INTERFACE)
set(plugins "")
set(absent_readers "")
set(absent_libraries "")
file(CONFIGURE OUTPUT generated/no_code.cc CONTENT "")

function(sureload_plugin name)
  file(GLOB source CONFIGURE_DEPENDS codecs/plugins/${name}.cc)
  add_library(sureload_${name} MODULE ${PROJECT_BINARY_DIR}/generated/no_code.cc ${source})
  target_include_directories(sureload_${name} PRIVATE ${PROJECT_SOURCE_DIR} include)
  target_link_libraries(sureload_${name} PRIVATE -Wl,--no-as-needed deps::${name})
  target_link_options(sureload_${name} PRIVATE -Wl,--exclude-libs,ALL)
  # clang leaves a sanitizer's runtime to the program.
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
    target_link_options(sureload_${name} PRIVATE -Wl,--no-undefined)
  endif()
  set_target_properties(sureload_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set(plugins ${plugins} sureload_${name} PARENT_SCOPE)
endfunction()

sureload_plugin(opencv)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/optional_libraries.txt)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/optional_libraries.txt rows REGEX "^[a-z]")
foreach(row ${rows})
  separate_arguments(row UNIX_COMMAND "${row}")
  list(GET row 0 name)
  set(missing_packages "")
  sureload_dependency(${row})
  if(missing_packages)
    message(NOTICE "Building without ${name}, whose files will not be decoded: install ${missing_packages}")
  endif()
  if(missing_packages OR name IN_LIST SURELOAD_WITHOUT)
    string(APPEND absent_readers "|libraries/${name}_")
    string(APPEND absent_libraries " ${name}")
    continue()
  endif()
  string(TOUPPER ${name} upper)
  target_compile_definitions(sureload_optional INTERFACE SURELOAD_HAS_${upper})
  target_include_directories(sureload_optional SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  sureload_plugin(${name})
endforeach()
target_compile_definitions(sureload_optional INTERFACE "SURELOAD_ABSENT_LIBRARIES=\"${absent_libraries}\"")
