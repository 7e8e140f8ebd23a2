#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "sureload/fault.h"

// Generic access to the elements of an Array, whatever their type.

namespace sureload {

/// IEEE binary16. Conversion rounds to nearest, ties to even.
struct Half {
  std::uint16_t bits = 0;

  Half() = default;
  explicit Half(float value) {
    const auto sign =
        static_cast<std::uint16_t>((std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000);
    const float size = std::fabs(value);
    std::uint32_t rest = 0;
    if (std::isnan(value)) {
      rest = 0x7e00;
    } else if (size >= 65520.0F) {
      rest = 0x7c00;
    } else if (size < 0x1p-14F) {
      // At 0.5 a float's last bit is worth 2^-24, the unit of subnormals, so the sum rounds for us.
      rest = std::bit_cast<std::uint32_t>(size + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    } else {
      const std::uint32_t rebased = std::bit_cast<std::uint32_t>(size) - (112U << 23);
      rest = (rebased + 0xfff + ((rebased >> 13) & 1)) >> 13;
    }
    bits = static_cast<std::uint16_t>(sign | rest);
  }
  explicit operator float() const {
    const std::uint32_t rest = (bits & 0x7fffU) << 13;
    const float size = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(rest | 0x7f800000)
                                                 : std::bit_cast<float>(rest) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -size : size;
  }
};

/// The upper half of a float. Conversion rounds to nearest, ties to even.
struct Bfloat {
  std::uint16_t bits = 0;

  Bfloat() = default;
  explicit Bfloat(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0
                                                        : (all + 0x7fff + ((all >> 16) & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

template <typename T>
inline constexpr bool kIsShortFloat = std::is_same_v<T, Half> || std::is_same_v<T, Bfloat>;

/// The element as a type that arithmetic works on.
template <typename T>
auto Widen(T value) {
  if constexpr (kIsShortFloat<T>) {
    return static_cast<float>(value);
  } else {
    return value;
  }
}

/// The reverse of Widen. The value must fit.
template <typename T, typename From>
T Narrow(From value) {
  if constexpr (kIsShortFloat<T>) {
    return T(static_cast<float>(value));
  } else {
    return static_cast<T>(value);
  }
}

inline bool IsText(DType dtype) { return dtype == DType::kText || dtype == DType::kBytes; }
inline bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128 ||
         dtype == DType::kComplexLongDouble;
}
/// Complex numbers too.
inline bool IsFloat(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBfloat16 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64 || dtype == DType::kLongDouble || IsComplex(dtype);
}
/// Bool too.
inline bool IsInteger(DType dtype) { return !IsFloat(dtype) && !IsText(dtype); }

/// Calls `visit` with a value of the type of `dtype`'s scalars. Complex numbers are pairs of
/// scalars; bool, text and bytes are uint8.
template <typename Visitor>
decltype(auto) VisitScalar(DType dtype, Visitor&& visit) {
  switch (dtype) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
    case DType::kInt8: return visit(std::int8_t{});
    case DType::kInt16: return visit(std::int16_t{});
    case DType::kInt32: return visit(std::int32_t{});
    case DType::kInt64: return visit(std::int64_t{});
    case DType::kUint16: return visit(std::uint16_t{});
    case DType::kUint32: return visit(std::uint32_t{});
    case DType::kUint64: return visit(std::uint64_t{});
    case DType::kFloat16: return visit(Half{});
    case DType::kBfloat16: return visit(Bfloat{});
    case DType::kFloat32:
    case DType::kComplex64: return visit(0.0F);
    case DType::kFloat64:
    case DType::kComplex128: return visit(0.0);
    case DType::kLongDouble:
    case DType::kComplexLongDouble: return visit(0.0L);
    default:
      return visit(std::uint8_t{});
      // NOLINTEND(bugprone-branch-clone)
  }
}

/// The array's scalars, with no check of the type.
template <typename T>
std::span<T> Scalars(const Array& array) {
  return {reinterpret_cast<T*>(array.bytes().data()), array.bytes().size() / sizeof(T)};
}

/// The largest magnitude that becomes a finite value of the float type `dtype`.
double LargestFinite(DType dtype);
/// Whether `dtype` can take `value`: exactly for integers, without overflow for floats.
bool Holds(DType dtype, long double value);
/// Sets every element to `value`, which the array's type must hold.
void Fill(const Array& array, double value);

/// The numbers as an array of a real `dtype`, or a fault for the first that it does not hold.
Result<Array> FromNumbers(std::span<const long double> numbers, DType dtype, const Shape& shape);
/// The same for an array's values.
Result<Array> Convert(const Array& array, DType dtype);

/// The size of such an array, or nothing if an axis is negative or the product overflows.
std::optional<std::uint64_t> ByteSize(DType dtype, const Shape& shape);
/// As in "[375, 1242, 3]".
std::string ToString(const Shape& shape);

/// Indices on the first axis.
using RowList = std::vector<std::int64_t>;
Array TakeRows(const Array& array, const RowList& rows);

/// The same elements in a buffer of their own.
Array CopyOf(const Array& array);
/// A copy of `text` as an array of DType::kText.
Array TextArray(std::string_view text);

}  // namespace sureload
