#include <algorithm>
#include <cmath>

#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

bool IsPfm(Bytes start) {
  std::string_view text = AsText(start).substr(0, 64);
  if (!text.starts_with("PF") && !text.starts_with("Pf")) return false;
  return TakeWord(text).size() == 2 && ParseInteger(TakeWord(text)) && !text.empty();
}

struct PfmHeader {
  StoredLayout layout;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
};

// The scale's sign gives the byte order. Its size is a unit, which the datasets' readers leave out.
PfmHeader WalkPfm(Probe& file) {
  const std::string_view head = file.Peek(0, 256);
  std::string_view rest = head;
  const bool color = TakeWord(rest) == "PF";
  const std::int64_t width = ParseInteger(TakeWord(rest)).value_or(0);
  const std::int64_t height = ParseInteger(TakeWord(rest)).value_or(0);
  const double scale = ParseNumber(TakeWord(rest)).value_or(0);
  PfmHeader header{{DType::kFloat32, {height, width}, BigIf(scale > 0)}};
  if (color) header.layout.shape.push_back(3);
  const auto size = ByteSize(DType::kFloat32, header.layout.shape);
  if (rest.empty() && head.size() == file.size()) {
    file.Lacks("its header does");
  } else if (rest.empty() || size.value_or(0) == 0 || !std::isnormal(scale)) {
    file.Damaged("its header gives no size and scale");
  }
  header.size = size.value_or(0);
  header.start = head.size() - rest.size() + (rest.starts_with("\r\n") ? 2 : 1);
  if (file.whole()) file.Require(header.start, header.size);
  return header;
}

bool ProbePfm(Probe& file, bool named) {
  if (!named || !file.Matches(IsPfm)) return false;
  WalkPfm(file);
  return true;
}

Result<Array> ReadPfm(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const auto [layout, start, size] = WalkPfm(probe);
  if (auto fault = probe.Verdict("PFM")) return *fault;
  const std::size_t height = layout.shape[0];
  const int pixel = layout.shape.size() == 3 ? 12 : 4;
  if (auto fault = CheckImageSize(layout.shape[0], layout.shape[1], pixel, limits)) return *fault;
  const Array image(layout.dtype, layout.shape);
  const std::size_t row = size / height;
  for (std::size_t y = 0; y < height; ++y) {
    std::ranges::copy(file.bytes().subspan(start + (height - 1 - y) * row, row),
                      image.bytes().data() + y * row);
  }
  ToNativeOrder(image, layout.order);
  if (file.size() > start + size) return GoesOn("PFM", file.size() - start - size, image);
  return image;
}

Decoded DecodePfm(FileBytes& file, const DecodeRequest& request) {
  return Decoded::Only(ReadPfm(file.Whole(), request.limits));
}

}  // namespace

constexpr FileCodec kPfmCodec = {
    .name = "PFM",
    .matches = IsPfm,
    .endings = "pfm",
    .loose = true,
    .decode = DecodePfm,
    .probe = ProbePfm,
};

}  // namespace sureload
