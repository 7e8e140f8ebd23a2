#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "sureload/export.h"

namespace sureload {

/// Element types, in native byte order. kText (UTF-8) and kBytes have one-byte elements.
enum class DType : std::uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kLongDouble,
  kComplex64,
  kComplex128,
  kComplexLongDouble,
  kText,
  kBytes,
};

/// The name that specs and NumPy use, such as "float32".
SURELOAD_API std::string_view Name(DType dtype);
SURELOAD_API std::size_t SizeOf(DType dtype);

/// The DType of a C++ element type.
template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::kInt8 : DType::kUint8;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 2) {
    return std::is_signed_v<T> ? DType::kInt16 : DType::kUint16;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::kInt32 : DType::kUint32;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    return std::is_signed_v<T> ? DType::kInt64 : DType::kUint64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, long double>) {
    return DType::kLongDouble;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::kComplex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "this type has no DType");
    return DType::kComplex128;
  }
}

using Shape = std::vector<std::int64_t>;

/// A dense row-major array. Copies share one buffer, which lives as long as any of them.
class SURELOAD_API Array {
 public:
  /// An array of no bytes.
  Array() = default;
  /// Allocates; the contents are not initialised.
  Array(DType dtype, Shape shape);
  /// Adopts `data`, which must be large enough and aligned for `dtype`.
  Array(DType dtype, Shape shape, std::shared_ptr<std::byte> data);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The number of elements.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {data_.get(), size_ * SizeOf(dtype_)}; }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data_.get()), bytes().size()};
  }

  /// The elements. Throws SpecError unless T is their type.
  template <typename T>
  [[nodiscard]] std::span<T> values() const {
    Require(DTypeOf<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(data_.get()), size_};
  }

  /// Another array in the same buffer, starting `offset` bytes in.
  [[nodiscard]] Array View(DType dtype, Shape shape, std::size_t offset = 0) const;

 private:
  void Require(DType dtype) const;

  DType dtype_ = DType::kBytes;
  Shape shape_ = {0};
  std::size_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

}  // namespace sureload
