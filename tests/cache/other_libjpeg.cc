// Preloaded, it stands for a libjpeg whose private members are not where seeking expects them:
// with OTHER_LIBJPEG set, it undoes any change to them. It prints the width of each image in which
// it finds one.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

// clang-format off
#include <jpeglib.h>
// clang-format on

namespace {

thread_local void* original = nullptr;

void*& DecodeUnitOf(j_decompress_ptr info) { return reinterpret_cast<void**>(info->entropy)[1]; }

template <typename Function>
Function* Real(const char* name) {
  static void* const library = dlopen(SURELOAD_LIBJPEG, RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

extern "C" {

// NOLINTBEGIN(readability-identifier-naming): the names are libjpeg's.
__attribute__((visibility("default"))) boolean jpeg_start_decompress(j_decompress_ptr cinfo) {
  const boolean done = Real<decltype(jpeg_start_decompress)>("jpeg_start_decompress")(cinfo);
  original = DecodeUnitOf(cinfo);
  return done;
}

__attribute__((visibility("default"))) JDIMENSION jpeg_read_scanlines(j_decompress_ptr cinfo,
                                                                      JSAMPARRAY scanlines,
                                                                      JDIMENSION max_lines) {
  if (DecodeUnitOf(cinfo) != original)
    std::fprintf(stderr, "changed at width %u\n", cinfo->image_width);
  if (std::getenv("OTHER_LIBJPEG") != nullptr) DecodeUnitOf(cinfo) = original;
  return Real<decltype(jpeg_read_scanlines)>("jpeg_read_scanlines")(cinfo, scanlines, max_lines);
}
// NOLINTEND(readability-identifier-naming)
}
