#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "codecs/codec.h"

// Picks a file's codec and runs it. All of it is thread-safe.

namespace sureload {

/// Decodes a file once for the request's fields, after undoing any compression.
Decoded Decode(FileBytes& file, const DecodeRequest& request);
/// The same for one field.
Result<Array> Decode(const Array& file, std::string_view path, const Field& field,
                     const Limits& limits);
/// Every array of a file that goes by its content, with images as they are stored.
Decoded DecodeEveryKey(const Array& file, const Limits& limits);

/// By the signature alone.
Decoded DecodeByContent(FileBytes& file, const DecodeRequest& request);

/// Has `file` fetch the ranges that Decode will read. Returns false if that needs all of it.
bool Gather(FileBytes& file, const DecodeRequest& request);

/// Decodes only what `choose` asks for, given the shape of the whole image. Gives nothing if the
/// codec cannot, or the file has a fault, which only Decode describes.
std::optional<ImagePart> DecodePart(Bytes file, const Field& field, const Limits& limits,
                                    const std::function<PartRequest(const Shape&)>& choose);

/// Those traits of an image that show without a decode.
Traits PeekTraits(Bytes file);

/// Whether the file's codec can use a seek table; and one of at most `room` bytes, or none.
bool CanSeek(Bytes file);
std::string MakeSeekTable(Bytes file, std::size_t room);

/// What a field's options say of its files before any is read.
struct Decoding {
  explicit Decoding(const Field& field);

  /// An array of no rows, if the type and the other axes are known.
  std::optional<Array> empty;
  /// Unless its name says that it is compressed, a file's bytes are the array's.
  bool in_place = false;
  /// An array of no rows is a fault.
  bool needs_rows = false;

  [[nodiscard]] bool gives_text() const;
};

/// An empty list or table, such as a frame's boxes when there are none, does not say how wide its
/// rows are.
bool LacksWidth(const Field& field, const Shape& shape);

}  // namespace sureload
