#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/file_bytes.h"
#include "codecs/image.h"
#include "codecs/options.h"
#include "codecs/probe.h"
#include "codecs/traits.h"

// What a file format gives the loader. All of a codec's functions are thread-safe, and apply the
// limits before they allocate.

namespace sureload {

struct DecodeRequest {
  /// Used only for its ending.
  std::string_view path;
  /// Those that share the decode. Their options differ only in `key`, and with it in `dtype`.
  std::span<const Field* const> fields;
  const Limits& limits;
  /// Asks for every array, whatever the fields' keys are.
  bool every_key = false;

  [[nodiscard]] const Field& field() const { return *fields[0]; }
};

/// The fault for a sound file that the spec lets us read in two ways.
inline Fault Ambiguity(const std::string& what, const std::string& remedy) {
  return {.reason = Reason::kAmbiguous, .message = what + "; " + remedy, .remedy = remedy};
}

/// For numbers in text, where the field has no `dtype`.
inline Fault RoundingDoubt() {
  return Ambiguity(
      "holds an integer that float64 would round",
      "give the field `dtype: int64` to keep it exact, or `dtype: float64` to round it");
}

struct NamedArray {
  std::string name;
  /// It may share the file's buffer, so treat it as read-only.
  Result<Array> array;
  /// Set if the array is only one reading of the file, and the field does not say which it wants.
  std::optional<Fault> doubt;
};

/// How closely a file was looked at.
enum class Scrutiny : std::uint8_t { kNone, kStructure, kValues };

struct Decoded {
  /// One for all of the request's fields, or from a codec that takes `key` one for each.
  std::vector<NamedArray> arrays;
  Scrutiny scrutiny = Scrutiny::kValues;
  Traits traits;

  static Decoded Only(Result<Array> array, Scrutiny scrutiny = Scrutiny::kValues) {
    Decoded decoded{.scrutiny = scrutiny};
    decoded.arrays.push_back({"", std::move(array)});
    return decoded;
  }
  [[nodiscard]] const Result<Array>& For(std::size_t field) const { return NamedFor(field).array; }
  [[nodiscard]] const NamedArray& NamedFor(std::size_t field) const {
    return arrays[arrays.size() == 1 ? 0 : field];
  }
  /// For a codec that has decoded the first of several frames, and can give no other.
  void DoubtFrames(const Field& field) {
    if (!field.pages)
      arrays[0].doubt =
          Ambiguity("has several frames", "to take the first, give the field `pages: 0`");
  }
  /// Null if every array is good.
  [[nodiscard]] const Fault* FirstFault() const {
    for (const NamedArray& named : arrays) {
      if (!named.array.ok()) return &named.array.fault();
    }
    return nullptr;
  }
};

struct Examination {
  /// The format is one that we know. Otherwise the lack of a fault means nothing.
  bool known = false;
  std::optional<Fault> fault;

  /// What we cannot read, another library may, so `unsupported` and `too_large` are no verdict.
  template <typename T>
  static Examination Of(const Result<T>& result) {
    if (result.ok()) return {true};
    Fault fault = result.fault();
    if (fault.reason == Reason::kUnsupported || fault.reason == Reason::kTooLarge) return {};
    fault.remains.reset();
    return {true, fault};
  }
};

/// What only images have. Any of it may be left out.
struct ImageCodec {
  bool lossy = false;
  /// A file may hold more pictures than the one that is decoded.
  bool frames = false;
  Bytes (*find_exif)(Bytes file) = nullptr;
  /// The verdict of `decode`, with less work. `choose` is given the shape of the whole image.
  Result<ImagePart> (*decode_part)(Bytes file, const ImageOptions& options,
                                   const std::function<PartRequest(const Shape&)>& choose) =
      nullptr;
  /// A table of at most `room` bytes for PartRequest, or none. The file must decode with no fault.
  std::string (*make_seek_table)(Bytes file, std::size_t room) = nullptr;
  /// What a damaged file still shows, where its fault has no remains. Only for people to look at.
  std::optional<Array> (*salvage)(Bytes file, const Limits& limits) = nullptr;
};

/// One format. It needs `probe`, or `decode`, which goes with `matches` or a name. Lists are words
/// with spaces between.
struct FileCodec {
  std::string_view name;
  /// The `format` that picks it. With kAuto its signature does, or if it has none an ending.
  Format format = Format::kAuto;
  bool (*matches)(Bytes start) = nullptr;
  std::string_view endings;
  /// Of files that share its structure, and that it does not decode.
  std::string_view other_endings;

  /// The keys of a field that it heeds. See field_options.h.
  std::string_view options;
  /// What is wrong with those for this format; empty if nothing is.
  std::string (*find_mistake)(const Field& field) = nullptr;
  /// An array of no rows, where the field's options alone say what files decode to.
  Array (*empty)(const Field& field) = nullptr;
  /// Files of the format often hold what is no array, and others share its endings. So where no
  /// field asks for an array, what cannot be decoded is only examined.
  bool loose = false;
  /// A file may begin with any bytes, so only its name says that it is compressed.
  bool opaque = false;
  /// The array is the file's own bytes, and decoding costs nothing.
  bool in_place = false;
  /// One file often holds the arrays of many samples.
  bool container = false;
  std::optional<ImageCodec> image;

  /// A fault of the file as a whole is the one array's.
  Decoded (*decode)(FileBytes& file, const DecodeRequest& request) = nullptr;
  /// Asks for each range that `decode` will, so that the rest of a big file need not be read. It
  /// runs on a reading thread.
  void (*gather)(FileBytes& file, const DecodeRequest& request) = nullptr;

  /// Follows the structure, and tells the probe what the file must hold. Returns false for another
  /// format. `named` says that the file's name promises this one, so a weak signature will do.
  bool (*probe)(Probe& file, bool named) = nullptr;
  /// Takes the place of `probe` for a file that is in memory, and may decode it.
  Examination (*examine)(Bytes file, bool named) = nullptr;
  /// What more can be said of a file that a sample failed on. If null, `decode` says it.
  Examination (*examine_suspect)(Bytes file) = nullptr;
};

}  // namespace sureload
