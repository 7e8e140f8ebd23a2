find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cc)
# The loop over samples is here, so this is built for speed and not for size.
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI ${binding_sources})
sureload_unity(_native)
target_link_libraries(_native PRIVATE sureload_core sureload_command)
# cv2, Pillow and torch bring their own copies of our libraries; nothing of ours may bind to those.
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic)

if(SKBUILD)
  install(TARGETS _native ${plugins} LIBRARY DESTINATION sureload)
  if(SURELOAD_NOTICES)
    install(DIRECTORY ${SURELOAD_NOTICES}/ DESTINATION sureload/third_party_notices)
  endif()
  return()
endif()

# An importable package in the build tree, made of links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/sureload)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB package_sources CONFIGURE_DEPENDS sureload/*.py sureload/*.pyi
  sureload/_explaining sureload/_startup sureload/_stock_torch sureload/torch)
foreach(plugin ${plugins})
  list(APPEND package_sources ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${plugin}.so)
endforeach()
foreach(source ${package_sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
