#pragma once

#include <tiffio.h>

#include <cstdarg>
#include <string>

#include "codecs/libraries/byte_cursor.h"
#include "codecs/libraries/readers.h"
#include "os/optional_library.h"

namespace sureload {

struct LibTiff {
  SharedLibrary library = LoadLibrary(kTiffLibrary);
  SURELOAD_FUNCTION(TIFFClientOpenExt);
  SURELOAD_FUNCTION(TIFFClose);
  SURELOAD_FUNCTION(TIFFCurrentDirOffset);
  SURELOAD_FUNCTION(TIFFFieldPassCount);
  SURELOAD_FUNCTION(TIFFFindField);
  SURELOAD_FUNCTION(TIFFGetField);
  SURELOAD_FUNCTION(TIFFGetFieldDefaulted);
  SURELOAD_FUNCTION(TIFFGetStrileByteCount);
  SURELOAD_FUNCTION(TIFFGetStrileOffset);
  SURELOAD_FUNCTION(TIFFIsCODECConfigured);
  SURELOAD_FUNCTION(TIFFIsTiled);
  SURELOAD_FUNCTION(TIFFOpenOptionsAlloc);
  SURELOAD_FUNCTION(TIFFOpenOptionsFree);
  SURELOAD_FUNCTION(TIFFOpenOptionsSetErrorHandlerExtR);
  SURELOAD_FUNCTION(TIFFOpenOptionsSetMaxSingleMemAlloc);
  SURELOAD_FUNCTION(TIFFOpenOptionsSetWarningHandlerExtR);
  SURELOAD_FUNCTION(TIFFReadDirectory);
  SURELOAD_FUNCTION(TIFFReadEncodedStrip);
  SURELOAD_FUNCTION(TIFFReadEncodedTile);
  SURELOAD_FUNCTION(TIFFReadRGBAImageOriented);
  SURELOAD_FUNCTION(TIFFReverseBits);
  SURELOAD_FUNCTION(TIFFRGBAImageOK);
  SURELOAD_FUNCTION(TIFFSetField);
  SURELOAD_FUNCTION(TIFFSetSubDirectory);
  SURELOAD_FUNCTION(TIFFVStripSize64);
  SURELOAD_FUNCTION(TIFFVTileSize64);
};

/// A file in memory as libtiff has it open, with what libtiff has said against it.
class TiffHandle {
 public:
  TiffHandle(Bytes file, const Limits& limits);
  TiffHandle(const TiffHandle&) = delete;
  TiffHandle& operator=(const TiffHandle&) = delete;
  ~TiffHandle();

  /// Null if the file did not open.
  [[nodiscard]] TIFF* get() const { return tiff_; }
  [[nodiscard]] Bytes bytes() const { return cursor_.bytes; }

  /// A tag of the current directory, or its default. T must be libtiff's type for it.
  template <typename T>
  [[nodiscard]] T Tag(std::uint32_t tag, T absent = {}) const {
    lib.TIFFGetFieldDefaulted(tiff_, tag, &absent);
    return absent;
  }
  [[nodiscard]] std::string_view TextTag(std::uint32_t tag) const;

  /// Whether there was an error since Forget, or a warning that pixels were lost.
  [[nodiscard]] bool complained() const { return !complaint_.empty(); }
  void Forget() { complaint_.clear(); }
  /// The first of those.
  [[nodiscard]] Fault Complaint() const;

  const LibTiff& lib = OptionalLibrary<LibTiff>();

 private:
  template <bool kError>
  static int Hear(TIFF* tiff, void* self, const char* module, const char* format, va_list values);

  ByteCursor cursor_;
  std::string complaint_;
  TIFF* tiff_ = nullptr;
};

}  // namespace sureload
