#include "python/bindings/dense_view.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "values/random.h"

namespace sureload::python {
namespace {

namespace dlpack = nb::dlpack;

std::optional<DType> TypeOf(dlpack::dtype_code code, std::size_t size) {
  using Sizes = std::array<std::optional<DType>, 5>;
  const auto pick = [&](const Sizes& by_size) {
    return std::has_single_bit(size) && size <= 16 ? by_size.at(std::countr_zero(size))
                                                   : std::nullopt;
  };
  using enum DType;
  switch (code) {
    case dlpack::dtype_code::Bool: return pick({kBool});
    case dlpack::dtype_code::Int: return pick({kInt8, kInt16, kInt32, kInt64});
    case dlpack::dtype_code::UInt: return pick({kUint8, kUint16, kUint32, kUint64});
    case dlpack::dtype_code::Float: return pick({std::nullopt, kFloat16, kFloat32, kFloat64});
    case dlpack::dtype_code::Bfloat: return pick({std::nullopt, kBfloat16});
    default: return std::nullopt;
  }
}

// `strides` count in `unit`s an element, and are null for row-major order.
std::optional<DenseView> View(std::optional<DType> dtype, void* data,
                              std::span<const std::int64_t> shape, const std::int64_t* strides,
                              std::int64_t unit) {
  if (!dtype) return std::nullopt;
  auto form = static_cast<std::uint64_t>(*dtype);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    form = Mix(form + 1) + size;
    count *= size;
  }
  bool row_major = true;
  for (std::int64_t axis = std::ssize(shape) - 1, inner = 1; strides != nullptr && axis >= 0;
       --axis) {
    row_major &= shape[axis] == 1 || strides[axis] == inner * unit;
    inner *= shape[axis];
  }
  // The axes must nest in some order with no gaps.
  for (std::int64_t covered = 1; !row_major && covered < count;) {
    std::size_t axis = 0;
    while (axis < shape.size() && (shape[axis] == 1 || strides[axis] != covered * unit)) ++axis;
    if (axis == shape.size()) return std::nullopt;
    covered *= shape[axis];
  }
  const std::size_t size = SizeOf(*dtype);
  if (count > 0 && (data == nullptr || (reinterpret_cast<std::uintptr_t>(data) & (size - 1)) != 0))
    return std::nullopt;
  return DenseView{*dtype, {static_cast<const std::byte*>(data), count * size}, form, row_major};
}

// The start of DLPackExchangeAPI, whose layout is fixed for each major version.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  void* earlier_version;
  std::array<void*, 3> other_functions;
  int (*view_tensor)(void* object, dlpack::dltensor* out);
};

const Exchange* ExchangeOf(const SampleTypes& types) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(types.exchange.ptr(), kName) == 0) return nullptr;
  const auto* table =
      static_cast<const Exchange*>(PyCapsule_GetPointer(types.exchange.ptr(), kName));
  return table->major == 1 && table->view_tensor != nullptr ? table : nullptr;
}

}  // namespace

std::optional<DenseView> ViewTensor(const SampleTypes& types, nb::handle tensor) {
  dlpack::dltensor own;
  nb::object capsule;
  const dlpack::dltensor* found = nullptr;
  // The capsule costs as much as a small sample does to fetch.
  static const Exchange* const exchange = ExchangeOf(types);
  if (exchange != nullptr) {
    if (exchange->view_tensor(tensor.ptr(), &own) == 0) found = &own;
  } else {
    capsule = nb::steal(CallWith(types.to_dlpack, tensor));
    if (capsule.is_valid())
      found = static_cast<const dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  }
  if (found == nullptr) {
    // Sparse, nested and quantised tensors have no such form, and are left to Python.
    PyErr_Clear();
    return std::nullopt;
  }
  if (found->device.device_type != nb::device::cpu::value || found->dtype.lanes != 1)
    return std::nullopt;
  auto view =
      View(TypeOf(static_cast<dlpack::dtype_code>(found->dtype.code), found->dtype.bits / 8),
           static_cast<std::byte*>(found->data) + found->byte_offset,
           {found->shape, static_cast<std::size_t>(found->ndim)}, found->strides, 1);
  if (view) view->form = ~view->form;
  return view;
}

std::optional<DenseView> ViewBuffer(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    // Dates have no such form, and are left to Python.
    PyErr_Clear();
    return std::nullopt;
  }
  const std::string_view format = buffer.format;
  const auto among = [&](std::string_view codes) {
    return format.size() == 1 && codes.find(format) != std::string_view::npos;
  };
  auto code = dlpack::dtype_code::Complex;
  if (among("?")) code = dlpack::dtype_code::Bool;
  if (among("bhilq")) code = dlpack::dtype_code::Int;
  if (among("BHILQ")) code = dlpack::dtype_code::UInt;
  if (among("efd")) code = dlpack::dtype_code::Float;
  auto view =
      View(TypeOf(code, buffer.itemsize), buffer.buf,
           {buffer.shape, static_cast<std::size_t>(buffer.ndim)}, buffer.strides, buffer.itemsize);
  PyBuffer_Release(&buffer);
  return view;
}

}  // namespace sureload::python
