#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"

namespace sureload {
namespace {

std::string FindRawMistake(const Field& field) {
  return field.dtype && !IsText(*field.dtype) ? ""
                                              : "raw data needs a numeric `dtype`, such as float32";
}

Array NoRawRows(const Field& field) {
  return {field.dtype.value_or(DType::kUint8), field.columns ? Shape{0, *field.columns} : Shape{0}};
}

Result<Array> ViewRaw(const Array& file, const Field& field) {
  if (auto fault = FindPlaceholder(file.bytes())) return *fault;
  if (file.size() == 0 && !field.allow_empty) {
    return Fault{.reason = Reason::kEmpty,
                 .message = "is empty (0 bytes); set `allow_empty: true` if no rows is valid",
                 .remains = NoRawRows(field)};
  }
  const DType dtype = field.dtype.value_or(DType::kUint8);
  const std::size_t item = SizeOf(dtype);
  if (file.size() % item != 0) {
    return Fault{Reason::kTruncated, fmt::format("{} bytes are no whole number of {} values",
                                                 file.size(), Name(dtype))};
  }
  const auto count = static_cast<std::int64_t>(file.size() / item);
  if (!field.columns) return file.View(dtype, {count});
  if (count % *field.columns == 0)
    return file.View(dtype, {count / *field.columns, *field.columns});
  std::vector<int> widths;
  for (int width = 2; width <= 16; ++width) {
    if (count % width == 0) widths.push_back(width);
  }
  return Fault{
      Reason::kShape,
      fmt::format(
          "{} {} values are no whole number of rows of {}: the file is cut short{}", count,
          Name(dtype), *field.columns,
          widths.empty() ? "" : fmt::format(", or has {} columns", fmt::join(widths, " or "))),
      fmt::format("a multiple of {} values", *field.columns), std::to_string(count)};
}

Decoded DecodeRaw(FileBytes& file, const DecodeRequest& request) {
  return Decoded::Only(ViewRaw(file.Whole(), request.field()), Scrutiny::kNone);
}

}  // namespace

constexpr FileCodec kRawCodec = {
    .name = "raw",
    .format = Format::kRaw,
    .options = "dtype columns allow_empty",
    .find_mistake = FindRawMistake,
    .empty = NoRawRows,
    .opaque = true,
    .in_place = true,
    .decode = DecodeRaw,
};

}  // namespace sureload
