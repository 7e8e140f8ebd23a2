#include "codecs/pages.h"

#include <fmt/core.h>

#include <algorithm>

#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

Result<Array> StackPages(std::string_view format, std::int64_t count, const DecodeRequest& request,
                         const PageReader& read) {
  Array stack;
  for (std::int64_t number = 0; number < count; ++number) {
    Result<Array> result = read(number, request.field().color);
    if (!result.ok()) return result;
    const Array& page = result.value();
    Shape shape = page.shape();
    shape.insert(shape.begin(), count);
    if (number == 0) {
      if (auto fault = CheckDecodedSize(page.dtype(), shape, request.limits)) return *fault;
      stack = Array(page.dtype(), shape);
    } else if (shape != stack.shape() || page.dtype() != stack.dtype()) {
      return Fault{page.dtype() == stack.dtype() ? Reason::kShape : Reason::kDtype,
                   fmt::format("{} page {} is {} {}, unlike the first; pick one with `pages: N`",
                               format, number, Name(page.dtype()), ToString(page.shape()))};
    }
    std::ranges::copy(page.bytes(), stack.bytes().subspan(number * page.bytes().size()).begin());
  }
  return stack;
}

Decoded DecodeEveryPage(std::int64_t count, const Limits& limits, const PageReader& read) {
  Decoded decoded;
  std::uint64_t total = 0;
  for (std::int64_t number = 0; number < count; ++number) {
    Result<Array> page = read(number, Color::kStored);
    if (!page.ok() && page.fault().reason == Reason::kUnsupported) page = read(number, Color::kRgb);
    if (!page.ok()) return Decoded::Only(page);
    total += page.value().bytes().size();
    if (auto fault = CheckDecodedSize(DType::kBytes, {static_cast<std::int64_t>(total)}, limits))
      return Decoded::Only(*fault);
    decoded.arrays.push_back({"", page});
  }
  return decoded;
}

}  // namespace

Fault PagesDoubt() {
  return Ambiguity("has several pages", "give the field `pages: all`, or `pages: 0` for the first");
}

Decoded DecodePages(std::string_view format, std::int64_t count, const DecodeRequest& request,
                    const PageReader& read) {
  if (request.every_key) return DecodeEveryPage(count, request.limits, read);
  const Field& field = request.field();
  const std::int64_t page = field.pages.value_or(0);
  if (page == kAllPages) return Decoded::Only(StackPages(format, count, request, read));
  if (page >= count) {
    return Decoded::Only(
        Fault{Reason::kMissing, fmt::format("{} has {}, counted from 0, and so no page {}", format,
                                            Count(count, "page"), page)});
  }
  Decoded decoded = Decoded::Only(read(page, field.color));
  if (!field.pages && count > 1) decoded.arrays[0].doubt = PagesDoubt();
  return decoded;
}

}  // namespace sureload
