#!/usr/bin/env bash
# Prepares a compiler and libraries for glibc 2.28, in the prefix given as the only argument, and
# writes toolchain.cmake there. The compiler and the C libraries are conda-forge's. These are built
# from Debian's source packages:
#
#   fmtlib, highway, pugixml, yaml-cpp   conda-forge's need a newer libstdc++ than such systems have.
#   opencv   Any packaged imgcodecs pulls in dozens of libraries, some of them GPL.
#   tiff     Debian's build links jbigkit, which is GPL, and conda-forge's a C++ library.
set -euo pipefail

prefix=$(realpath -m "$1")
stamp=$(cat "$0" /etc/debian_version | sha256sum)
[[ -f $prefix/stamp && $(<"$prefix/stamp") == "$stamp" ]] && exit 0
echo "Preparing a compiler and libraries for the wheel (once; some minutes)."

rm -rf "$prefix"
bundled=(cli11=2.4 giflib=5 libboost-headers=1.84 libdeflate libjpeg-turbo liblzf liblzma-devel libpng
  libsodium libutf8proc libwebp-base nlohmann_json rapidjson xxhash zstd)
CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
  gxx_impl_linux-64=13 sysroot_linux-64=2.28 libcurl zlib "${bundled[@]}"

host=x86_64-conda-linux-gnu
cat >"$prefix/toolchain.cmake" <<END
set(CMAKE_C_COMPILER $prefix/bin/$host-gcc)
set(CMAKE_CXX_COMPILER $prefix/bin/$host-g++)
list(APPEND CMAKE_FIND_ROOT_PATH $prefix $prefix/$host/sysroot)
set(CMAKE_PREFIX_PATH $prefix)
foreach(kind INCLUDE LIBRARY)
  set(CMAKE_FIND_ROOT_PATH_MODE_\${kind} ONLY)
endforeach()
foreach(kind EXE MODULE SHARED)
  set(CMAKE_\${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -pthread -Wl,--as-needed")
endforeach()
END

work=$prefix/work
mkdir -p "$work"/{apt/lists/partial,apt/sources,apt/cache} "$prefix/notices"
cd "$work"

for package in "${bundled[@]%=*}"; do
  unpacked=$(grep -ho '"extracted_package_dir": *"[^"]*' "$prefix/conda-meta/$package"-[0-9]*.json)
  cp -rL "${unpacked##*\"}/info/licenses" "$prefix/notices/$package"
done

# A private apt state turns source packages on without touching the system's settings.
shopt -s nullglob
for file in /etc/apt/sources.list.d/debian*.sources; do
  sed 's/^Types:.*/Types: deb-src/' "$file" >"apt/sources/$(basename "$file")"
done
if [[ -f /etc/apt/sources.list ]]; then
  sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >apt/sources/system.list
fi
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/apt/sources"
  -o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt/cache"
  -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
for package in fmtlib highway pugixml yaml-cpp tiff opencv; do
  "${apt[@]}" source --only-source "$package" >/dev/null && continue
  version=$(apt-cache "${apt[@]:2}" madison "$package" | awk '/Sources$/ && !/security/ {print $3; exit}')
  echo "Warning: the mirror lacks the newest source of $package; using $version, which may lack" \
    "security fixes." >&2
  "${apt[@]}" source --only-source "$package=$version" >/dev/null
done

build() {
  local name=$1 sources
  shift
  sources=("$work/$name"-*/)
  cp "${sources[0]}/debian/copyright" "$prefix/notices/$name.txt"
  cmake -S "${sources[0]}" -B "build-$name" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    --toolchain "$prefix/toolchain.cmake" -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF \
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DCMAKE_C_COMPILER_LAUNCHER=ccache \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "$@"
  cmake --build "build-$name" --parallel "$(nproc)" --target install
}

# SimpleIni is one header, which conda-forge lacks.
cp /usr/include/SimpleIni.h "$prefix/include"
cp /usr/share/doc/libsimpleini-dev/copyright "$prefix/notices/simpleini.txt"

build fmtlib -DFMT_DOC=OFF -DFMT_TEST=OFF
build highway -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF
build pugixml
build yaml-cpp -DYAML_CPP_BUILD_TESTS=OFF -DYAML_CPP_BUILD_TOOLS=OFF
build tiff -DBUILD_SHARED_LIBS=ON -Djbig=OFF -Dlerc=OFF -Dcxx=OFF \
  -Dtiff-tools=OFF -Dtiff-tests=OFF -Dtiff-contrib=OFF -Dtiff-docs=OFF

without=()
for feature in 1394 ADE AVIF EIGEN FFMPEG FLATBUFFERS GSTREAMER GTK IMGCODEC_HDR IMGCODEC_PFM \
  IMGCODEC_SUNRASTER IPP ITT JASPER LAPACK OBSENSOR OPENCL OPENEXR OPENJPEG PNG PROTOBUF \
  PTHREADS_PF QUIRC TBB V4L VA VA_INTEL VTK; do
  without+=("-DWITH_$feature=OFF")
done
build opencv "${without[@]}" -DBUILD_LIST=imgcodecs -DCPU_DISPATCH= -DBUILD_TESTS=OFF \
  -DBUILD_PERF_TESTS=OFF -DBUILD_opencv_apps=OFF -DBUILD_JAVA=OFF -DBUILD_ZLIB=OFF \
  -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" -DOPENCV_PYTHON_SKIP_DETECTION=ON

cd "$prefix"
rm -rf "$work"
echo "$stamp" >stamp
