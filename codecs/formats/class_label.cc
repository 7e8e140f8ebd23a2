#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/text.h"

namespace sureload {
namespace {

Decoded DecodeClassLabel(FileBytes& file, const DecodeRequest& /*request*/) {
  const Array digits = file.Whole();
  const auto number = ParseInteger(Trim(digits.text()));
  if (!number) return Decoded::Only(DescribeWrongFile(digits.bytes(), "a class index in digits"));
  const Array label(DType::kInt64, {});
  label.values<std::int64_t>()[0] = *number;
  return Decoded::Only(label);
}

}  // namespace

// WebDataset's. No signature could tell its digits from text.
constexpr FileCodec kClassLabelCodec = {
    .name = "class label",
    .endings = "cls",
    .decode = DecodeClassLabel,
};

}  // namespace sureload
