#include "sureload/array.h"

#include <fmt/core.h>

#include <cassert>

#include "os/buffer_pool.h"
#include "sureload/errors.h"
#include "values/elements.h"

namespace sureload {

std::size_t SizeOf(DType dtype) {
  return VisitScalar(dtype, [](auto scalar) { return sizeof scalar; }) * (IsComplex(dtype) ? 2 : 1);
}

Array::Array(DType dtype, Shape shape) : Array(dtype, std::move(shape), nullptr) {
  data_ = AllocateBuffer(bytes().size());
}

Array::Array(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {
  const auto size = ByteSize(dtype_, shape_);
  if (!size) throw SpecError(fmt::format("no array can have the shape {}", ToString(shape_)));
  size_ = *size / SizeOf(dtype_);
}

Array Array::View(DType dtype, Shape shape, std::size_t offset) const {
  Array view(dtype, std::move(shape), {data_, data_.get() + offset});
  assert(offset + view.bytes().size() <= bytes().size());
  return view;
}

void Array::Require(DType dtype) const {
  if (dtype == dtype_ || (dtype == DType::kUint8 && IsText(dtype_))) return;
  throw SpecError(fmt::format("the array holds {}, not {}", Name(dtype_), Name(dtype)));
}

}  // namespace sureload
