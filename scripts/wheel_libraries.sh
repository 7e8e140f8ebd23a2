#!/usr/bin/env bash
# Prepares the libraries that the wheel cannot take from Debian as they are, in the prefix given as
# the only argument. The first two are built from Debian's source packages.
#
#   opencv   Debian's imgcodecs pulls in GDAL, GDCM and 130 more libraries, some of them GPL.
#   tiff     Debian's build links jbigkit, which is GPL.
#   zlib     auditwheel assumes that every system has it, and bundles it only under another name.
#   libpng   Must then ask for zlib by that name.
set -euo pipefail

prefix=$(realpath -m "$1")
libraries=$(realpath "$(dirname "$0")/../cmake/libraries.txt")
stamp=$(cat "$0" "$libraries" /etc/debian_version | sha256sum)
[[ -f $prefix/stamp && $(<"$prefix/stamp") == "$stamp" ]] && exit 0
echo "Building libtiff and a minimal OpenCV for the wheel (once; some minutes)."

work=$prefix/work
rm -rf "$prefix"
mkdir -p "$work"/{apt/lists/partial,apt/sources,apt/cache} "$prefix"/{licenses,lib}
cd "$work"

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
for package in tiff opencv; do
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
  cp "${sources[0]}/debian/copyright" "$prefix/licenses/$name.txt"
  cmake -S "${sources[0]}" -B "build-$name" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_PREFIX_PATH="$prefix" \
    -DZLIB_LIBRARY="$prefix/lib/libz.so" -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DCMAKE_C_COMPILER_LAUNCHER=ccache \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "$@"
  cmake --build "build-$name" --parallel "$(nproc)" --target install
}

cp -L "$(cc -print-file-name=libz.so)" "$prefix/lib/libz-private.so"
cp -L "$(cc -print-file-name=libpng16.so)" "$prefix/lib/libpng-private.so"
patchelf --set-soname libz-private.so "$prefix/lib/libz-private.so"
patchelf --set-soname libpng-private.so "$prefix/lib/libpng-private.so"
patchelf --replace-needed libz.so.1 libz-private.so "$prefix/lib/libpng-private.so"
ln -s libz-private.so "$prefix/lib/libz.so"
ln -s libpng-private.so "$prefix/lib/libpng.so"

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

# The wheel holds neither libcurl nor Debian's OpenCV.
for package in libgif-dev liblzma-dev libwebp-dev \
  $(awk '/^[a-z]/ && !/^(curl|opencv) / {print $2}' "$libraries"); do
  cp -L "/usr/share/doc/$package/copyright" "$prefix/licenses/${package%-dev}.txt"
done

cd "$prefix"
rm -rf "$work"
echo "$stamp" >stamp
