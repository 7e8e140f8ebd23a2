cmake_minimum_required(VERSION 3.22)
project(sureload VERSION 0.1.0 LANGUAGES CXX)

option(SURELOAD_TESTS "Build the tests, examples and benchmarks" OFF)
option(SURELOAD_PYTHON "Build the Python package in the build tree" OFF)
option(SURELOAD_WERROR "Treat warnings as errors" OFF)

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

add_library(sureload_opencv MODULE codecs/opencv_plugin.cc)
target_include_directories(sureload_opencv PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sureload_opencv PRIVATE deps::opencv)
target_link_options(sureload_opencv PRIVATE -Wl,--exclude-libs,ALL)
# clang leaves a sanitizer's runtime to the program.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_link_options(sureload_opencv PRIVATE -Wl,--no-undefined)
endif()

# The whole runtime with its internal headers, for the command, the bindings and the tests.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS codecs/*.cc loader/*.cc)
list(FILTER core_sources EXCLUDE REGEX opencv_plugin)
add_library(sureload_core STATIC ${core_sources})
add_dependencies(sureload_core sureload_opencv)
target_include_directories(sureload_core PUBLIC ${PROJECT_SOURCE_DIR} include)
target_compile_definitions(sureload_core
  PUBLIC SURELOAD_VERSION="${PROJECT_VERSION}"
  PRIVATE SURELOAD_LIBDIR="${CMAKE_INSTALL_LIBDIR}" $<$<BOOL:${SURELOAD_XXH_DISPATCH}>:SURELOAD_XXH_DISPATCH>)
target_link_libraries(sureload_core PUBLIC
  deps::asio deps::curl deps::deflate deps::fmt deps::highway deps::jpeg deps::json deps::png
  deps::xxhash deps::yaml deps::zlib deps::zstd Threads::Threads ${CMAKE_DL_LIBS})
# These loops are left for the compiler to vectorise.
set_source_files_properties(codecs/pixels.cc codecs/png_fast.cc codecs/png_unfilter.cc
  loader/checks/scan.cc loader/transforms/resample_rgb.cc PROPERTIES COMPILE_OPTIONS -O3)

# The report's page is compiled in, so that the command stays one file.
foreach(part html css js)
  file(READ tools/report/page.${part} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/report/page.${part})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(tools/report/page.h.in generated/report_page.h @ONLY)

file(GLOB verb_sources CONFIGURE_DEPENDS tools/*.cc tools/infer/*.cc tools/report/*.cc)
list(FILTER verb_sources EXCLUDE REGEX tools/main.cc)
add_library(sureload_verbs STATIC ${verb_sources})
target_include_directories(sureload_verbs SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(sureload_verbs PUBLIC sureload_core PRIVATE deps::cli11)

if(SURELOAD_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

# What users link: only the names in include/ are visible.
add_library(sureload SHARED $<TARGET_OBJECTS:sureload_core>)
set_target_properties(sureload PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(sureload PRIVATE sureload_core)
target_compile_features(sureload PUBLIC cxx_std_20)
target_include_directories(sureload PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_library(sureload::sureload ALIAS sureload)

add_executable(sureload_command tools/main.cc)
set_target_properties(sureload_command PROPERTIES OUTPUT_NAME sureload)
target_link_libraries(sureload_command PRIVATE sureload_verbs)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sureload)
write_basic_package_version_file(sureloadConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS sureload EXPORT sureload)
install(TARGETS sureload_command sureload_opencv LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT sureload NAMESPACE sureload:: FILE sureloadConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/sureloadConfigVersion.cmake DESTINATION ${package_dir})

if(SURELOAD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
