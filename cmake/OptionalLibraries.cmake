# For each optional library that is found, makes libsureload_<name>.so. That holds no code and only
# links the library, so loading it gives the very version whose headers were compiled against.
#
# Sets `plugins` to those targets, `absent_readers` to a pattern for the sources that cannot be
# built, and gives sureload_optional the headers and SURELOAD_HAS_<NAME>.

set(SURELOAD_WITHOUT "" CACHE STRING "Optional libraries to leave out, such as hdf5;laszip")

add_library(sureload_optional INTERFACE)
set(plugins "")
set(absent_readers "")
file(CONFIGURE OUTPUT generated/no_code.cc CONTENT "")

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
    continue()
  endif()
  string(TOUPPER ${name} upper)
  target_compile_definitions(sureload_optional INTERFACE SURELOAD_HAS_${upper})
  target_include_directories(sureload_optional SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  add_library(sureload_${name} MODULE ${PROJECT_BINARY_DIR}/generated/no_code.cc)
  target_link_libraries(sureload_${name} PRIVATE -Wl,--no-as-needed deps::${name})
  set_target_properties(sureload_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  list(APPEND plugins sureload_${name})
endforeach()
