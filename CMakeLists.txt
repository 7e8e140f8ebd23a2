cmake_minimum_required(VERSION 3.22)
project(sureload VERSION 0.1.0 LANGUAGES CXX)

option(SURELOAD_TESTS "Build the tests, examples and benchmarks" OFF)
option(SURELOAD_PYTHON "Build the Python package in the build tree" OFF)
option(SURELOAD_WERROR "Treat warnings as errors" OFF)
option(SURELOAD_UNITY "Compile each layer as one or two units, which halves a clean build" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions guard invariants cheaply, so releases keep them.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# Options are aggregates with defaults, so leaving members out is the intended use.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${SURELOAD_WERROR}>:-Werror>)
# GCC 12 warns falsely of overlap in std::string's own code (its bug 105651).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

include(GNUInstallDirs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/OptionalLibraries.cmake)
include(cmake/Layers.cmake)

sureload_layer(os ON deps::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(sureload_os PUBLIC include)
target_compile_definitions(sureload_os
  PUBLIC SURELOAD_VERSION="${PROJECT_VERSION}" PRIVATE SURELOAD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
sureload_layer(values ON sureload_os deps::unicode deps::xxhash)
target_compile_definitions(sureload_values PRIVATE $<$<BOOL:${SURELOAD_XXH_DISPATCH}>:SURELOAD_XXH_DISPATCH>)
file(GLOB_RECURSE versioned CONFIGURE_DEPENDS codecs/* include/* loader/* values/*)
foreach(library jpeg avif webp tiff sndfile openjp2 OpenEXR dcmjpeg)
  if(${library}_LIBRARY)
    list(APPEND versioned ${${library}_LIBRARY})
  endif()
endforeach()
string(JOIN "\n" versioned_list ${versioned})
file(CONFIGURE OUTPUT generated/versioned.txt CONTENT "${versioned_list}")
set(code_version ${PROJECT_BINARY_DIR}/generated/code_version.cc)
add_custom_command(OUTPUT ${code_version} DEPENDS ${versioned}
  COMMAND ${CMAKE_COMMAND} -DLIST=generated/versioned.txt -DOUTPUT=${code_version}
    -P ${PROJECT_SOURCE_DIR}/cmake/CodeVersion.cmake)
target_sources(sureload_values PRIVATE ${code_version})
set_source_files_properties(${code_version} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
sureload_layer(codecs EXCEPT "codecs/plugins/${absent_readers}" APART formats ON sureload_values
  deps::asio deps::deflate deps::highway deps::jpeg deps::json deps::lzf deps::png deps::rapidjson
  deps::zlib deps::zstd)
target_link_libraries(sureload_codecs PRIVATE sureload_optional)
# Scaled values must round as NumPy's do.
target_compile_options(sureload_codecs PRIVATE -ffp-contract=off)
# Its header says `using namespace std`.
set_source_files_properties(codecs/libraries/laszip_reader.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
sureload_layer(loader/syntax ON sureload_values deps::json deps::yaml)
sureload_layer(loader/checks ON sureload_syntax deps::highway)
sureload_layer(loader/transforms APART steps ON sureload_checks sureload_codecs)
sureload_layer(loader/spec ON sureload_transforms)
sureload_layer(loader/log ON sureload_codecs)
sureload_layer(loader/policy ON sureload_spec sureload_log)
sureload_layer(loader/io ON sureload_codecs sureload_syntax deps::asio)
sureload_layer(loader/watch ON sureload_io sureload_policy)
sureload_layer(loader/storage ON sureload_io sureload_spec sureload_log
  deps::curl deps::ini deps::sodium deps::xml)
sureload_layer(loader/samples ON sureload_io sureload_policy)
sureload_layer(loader/pipeline APART cache stages ON sureload_samples sureload_storage)
add_dependencies(sureload_pipeline ${plugins})
set(runtime_objects ${layer_objects})
# These loops are left for the compiler to vectorise. Files with options are compiled on their own.
# The sanitizers' builds, of type None, would take minutes longer over it.
set_source_files_properties(codecs/pixels.cc codecs/formats/png_fast.cc codecs/formats/png_unfilter.cc
  codecs/garbage.cc codecs/libraries/hdf5_chunks.cc
  loader/checks/scan.cc loader/transforms/color_blends.cc loader/transforms/convolve.cc
  loader/transforms/resample_rgb.cc loader/transforms/resample_turned.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:None>>:-O3>)

# The whole runtime with its internal headers, for the bindings and the tests.
add_library(sureload_core INTERFACE)
target_include_directories(sureload_core INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(sureload_core INTERFACE sureload_pipeline sureload_watch)

# The report's page is compiled in, so that the command stays one file.
foreach(part html css js)
  file(READ tools/command/report/page.${part} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/command/report/page.${part})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(tools/command/report/page.h.in generated/report_page.h @ONLY)

sureload_layer(tools/command EXCEPT command/main.cc APART infer report ON sureload_pipeline deps::cli11)
target_include_directories(sureload_command SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)

if(SURELOAD_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

# What users link: only the names in include/ are visible.
add_library(sureload SHARED ${runtime_objects})
set_target_properties(sureload PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(sureload PRIVATE sureload_core)
target_compile_features(sureload PUBLIC cxx_std_20)
target_include_directories(sureload PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_library(sureload::sureload ALIAS sureload)

add_executable(sureload_program tools/command/main.cc)
set_target_properties(sureload_program PROPERTIES OUTPUT_NAME sureload)
target_link_libraries(sureload_program PRIVATE sureload_command)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sureload)
write_basic_package_version_file(sureloadConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS sureload EXPORT sureload)
install(TARGETS sureload_program ${plugins} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT sureload NAMESPACE sureload:: FILE sureloadConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/sureloadConfigVersion.cmake DESTINATION ${package_dir})

if(SURELOAD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
