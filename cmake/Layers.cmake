# Compiles the target's sources as one unit, so that the heavy headers are read once. Names in
# unnamed namespaces must therefore differ within it. A big target names folders for a second unit,
# which keeps the build after an edit short.
function(sureload_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SURELOAD_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set(group first)
    if(name IN_LIST ARGN)
      set(group second)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Defines the static library sureload_<name> from a folder, on top of the layers and libraries that
# follow. Its include path holds a link to that folder and to those below, and no other, so an
# upward include does not compile.
function(sureload_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "EXCEPT" "APART;ON")
  cmake_path(GET folder FILENAME name)
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${layer_EXCEPT})
  endif()
  add_library(sureload_${name} STATIC ${sources})
  target_include_directories(sureload_${name} PUBLIC ${view})
  target_link_libraries(sureload_${name} PUBLIC ${layer_ON})
  sureload_unity(sureload_${name} ${layer_APART})
  set(layer_objects ${layer_objects} $<TARGET_OBJECTS:sureload_${name}> PARENT_SCOPE)
endfunction()
