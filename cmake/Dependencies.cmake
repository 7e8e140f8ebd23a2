# Finds the system libraries, and names all that are missing at once, by their Debian packages.

set(missing_packages "")

# Defines the imported target deps::<name>.
function(sureload_dependency name package header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES opencv4)
  add_library(deps::${name} INTERFACE IMPORTED)
  set(found ${${name}_INCLUDE_DIR})
  foreach(library ${ARGN})
    find_library(${library}_LIBRARY ${library})
    if(NOT ${library}_LIBRARY)
      set(found FALSE)
    endif()
    target_link_libraries(deps::${name} INTERFACE ${${library}_LIBRARY})
  endforeach()
  if(found)
    target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
  else()
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

sureload_dependency(asio libboost-dev boost/asio/io_context.hpp)
sureload_dependency(cli11 libcli11-dev CLI/CLI.hpp)
# Only its header: the library is loaded when a remote root needs it.
sureload_dependency(curl libcurl4-openssl-dev curl/curl.h)
sureload_dependency(deflate libdeflate-dev libdeflate.h deflate)
sureload_dependency(fmt libfmt-dev fmt/core.h fmt)
sureload_dependency(highway libhwy-dev hwy/highway.h hwy)
sureload_dependency(jpeg libjpeg62-turbo-dev jpeglib.h jpeg)
sureload_dependency(json nlohmann-json3-dev nlohmann/json.hpp)
sureload_dependency(png libpng-dev png.h png)
sureload_dependency(xxhash libxxhash-dev xxhash.h xxhash)
sureload_dependency(yaml libyaml-cpp-dev yaml-cpp/yaml.h yaml-cpp)
sureload_dependency(zlib zlib1g-dev zlib.h z)
sureload_dependency(zstd libzstd-dev zstd.h zstd)
# Debian keeps OpenCV's CMake files in libopencv-dev, which pulls in every module. A static OpenCV
# also needs the libraries listed here.
set(SURELOAD_OPENCV_LIBRARIES "opencv_imgcodecs;opencv_core" CACHE STRING "What the OpenCV plugin links")
sureload_dependency(opencv libopencv-imgcodecs-dev opencv2/imgcodecs.hpp ${SURELOAD_OPENCV_LIBRARIES})

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "sureload needs libraries that are not installed. On Debian, run:\n"
                      "  sudo apt-get install ${missing_packages}\n")
endif()

find_package(Threads REQUIRED)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES deps::xxhash)
check_cxx_source_compiles("#include <xxh_x86dispatch.h>
  int main() { return XXH3_64bits_dispatch(\"\", 0) == 0; }" SURELOAD_XXH_DISPATCH)
unset(CMAKE_REQUIRED_LIBRARIES)
