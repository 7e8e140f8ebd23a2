#include "values/elements.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

namespace sureload {

double LargestFinite(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return std::nextafter(65520.0F, 0.0F);
    case DType::kBfloat16: return std::bit_cast<float>(0x7f7f7fffU);
    case DType::kFloat32:
    case DType::kComplex64: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

bool Holds(DType dtype, long double value) {
  if (dtype == DType::kBool) return value == 0 || value == 1;
  return VisitScalar(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return value == std::floor(value) && value >= std::numeric_limits<T>::min() &&
             value <= std::numeric_limits<T>::max();
    } else {
      return !std::isfinite(value) || std::fabs(value) <= LargestFinite(dtype);
    }
  });
}

void Fill(const Array& array, double value) {
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<T> scalars = Scalars<T>(array);
    std::ranges::fill(scalars, Narrow<T>(value));
    if (!IsComplex(array.dtype())) return;
    for (std::size_t i = 1; i < scalars.size(); i += 2) scalars[i] = T{};
  });
}

Result<Array> FromNumbers(std::span<const long double> numbers, DType dtype, const Shape& shape) {
  for (const long double number : numbers) {
    if (Holds(dtype, number)) continue;
    const bool whole = IsFloat(dtype) || number == std::floor(number);
    return Fault{
        whole ? Reason::kOverflow : Reason::kDtype,
        fmt::format("the value {} does not fit {}", static_cast<double>(number), Name(dtype))};
  }
  Array array(dtype, shape);
  VisitScalar(dtype, [&]<typename T>(T) {
    std::ranges::transform(numbers, Scalars<T>(array).begin(), Narrow<T, long double>);
  });
  return array;
}

std::optional<std::uint64_t> ByteSize(DType dtype, const Shape& shape) {
  auto size = static_cast<std::int64_t>(SizeOf(dtype));
  for (const std::int64_t axis : shape) {
    // An empty axis must not hide an overflow of the others, which strides are made from.
    if (axis < 0 || __builtin_mul_overflow(size, std::max<std::int64_t>(axis, 1), &size)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : size;
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Array TakeRows(const Array& array, const RowList& rows) {
  Shape shape = array.shape();
  const std::size_t size = rows.empty() ? 0 : array.bytes().size() / shape[0];
  shape[0] = std::ssize(rows);
  Array out(array.dtype(), shape);
  const std::byte* from = array.bytes().data();
  std::byte* to = out.bytes().data();
  for (const std::int64_t row : rows) to = std::copy_n(from + row * size, size, to);
  return out;
}

Array CopyOf(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::ranges::copy(array.bytes(), copy.bytes().begin());
  return copy;
}

Array TextArray(std::string_view text) {
  Array array(DType::kText, {std::ssize(text)});
  text.copy(reinterpret_cast<char*>(array.bytes().data()), text.size());
  return array;
}

Result<Array> Convert(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  if (IsText(dtype) || IsText(array.dtype()) || IsComplex(array.dtype())) {
    return Fault{Reason::kDtype,
                 fmt::format("{} cannot become {}", Name(array.dtype()), Name(dtype))};
  }
  std::vector<long double> values;
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    for (const T value : Scalars<T>(array)) values.push_back(Widen(value));
  });
  return FromNumbers(values, dtype, array.shape());
}

}  // namespace sureload
