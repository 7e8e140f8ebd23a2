#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "python/bindings/convert.h"

namespace sureload::python {

/// What sureload.torch._judging.leaves knows of the types that are not Python's own.
struct SampleTypes {
  explicit SampleTypes(nb::handle module)
      : tensor(module.attr("Tensor")),
        array(module.attr("ndarray")),
        mapped_array(module.attr("memmap")),
        scalar(module.attr("generic")),
        to_dlpack(module.attr("to_dlpack")),
        children(module.attr("children")),
        describe(module.attr("describe")),
        as_array(module.attr("as_array")),
        exchange(nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none())) {}

  /// Whether its buffer has all of its numbers, which is not so of every subclass of ndarray.
  [[nodiscard]] bool IsPlainNumpy(nb::handle object) const {
    return object.type().is(array) || object.type().is(mapped_array) ||
           PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(scalar.ptr()));
  }

  nb::object tensor;
  nb::object array;
  nb::object mapped_array;
  nb::object scalar;
  nb::object to_dlpack;
  /// Gives a container's keys and items, and whether it is an object; or None for a leaf.
  nb::object children;
  /// Gives a leaf's form and its arrays, or None for those if it cannot be inspected.
  nb::object describe;
  /// Gives a leaf's numbers in row-major order, or None.
  nb::object as_array;
  /// DLPack's table of C functions, if this torch has one.
  nb::object exchange;
};

inline bool IsNumber(PyObject* object) { return PyLong_Check(object) || PyFloat_Check(object); }
inline bool IsString(PyObject* object) { return PyUnicode_Check(object) || PyBytes_Check(object); }

/// Finds the leaves of a sample, however it is nested. A list of numbers, or of strings, is one.
///
/// `Visitor` has a type `Place`, `Child(place, key, is_item)`, `Leaf(place, leaf)` and
/// `TooDeep(place)`. An item is in a list below the top, whose length may vary between samples.
template <typename Visitor>
class Walk {
 public:
  using Place = Visitor::Place;

  Walk(const SampleTypes& types, Visitor& visitor) : types_(types), visitor_(visitor) {}

  void Run(nb::handle sample, const Place& root) {
    if (!objects_.empty()) objects_.clear();
    held_.clear();
    open_.clear();
    Visit(sample, root);
  }

 private:
  static constexpr std::size_t kDeepest = 64;
  static constexpr std::size_t kMostObjects = 100'000;
  // A short sample such as (x, y) has fields that rules name by position.
  static constexpr Py_ssize_t kMostFields = 16;

  [[nodiscard]] bool IsFlat(PyObject* sequence) const {
    const Py_ssize_t size = Py_SIZE(sequence);
    if (open_.empty() && size <= kMostFields) return size == 0;
    const auto holds_only = [&](auto is_of_kind) {
      Py_ssize_t count = 0;
      while (count < size && is_of_kind(ItemOf(sequence, count))) ++count;
      return count == size;
    };
    return holds_only([](PyObject* item) { return IsNumber(item); }) ||
           holds_only([](PyObject* item) { return IsString(item); });
  }

  void Visit(nb::handle node, const Place& place) {
    PyObject* object = node.ptr();
    const bool sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object);
    const bool plain = sequence || PyDict_CheckExact(object);
    if (plain ? sequence && IsFlat(object)
              : node.type().is(types_.tensor) || node.is_none() || IsNumber(object) ||
                    IsString(object) || types_.IsPlainNumpy(node))
      return visitor_.Leaf(place, node);
    if (std::ranges::count(open_, object) > 0 || objects_.contains(object)) return;
    const nb::object found = plain ? nb::object() : Call(types_.children, node);
    if (!plain && found.is_none()) return visitor_.Leaf(place, node);
    if (open_.size() == kDeepest || objects_.size() == kMostObjects) return visitor_.TooDeep(place);
    const bool below_top = !open_.empty();
    open_.push_back(object);
    if (sequence) {
      for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
        const nb::object item = nb::borrow(ItemOf(object, i));
        Visit(item, visitor_.Child(place, nb::int_(i), below_top));
      }
    } else if (plain) {
      for (const auto [key, item] : nb::borrow<nb::dict>(node))
        Visit(nb::borrow(item), visitor_.Child(place, key, below_top && PyLong_Check(key.ptr())));
    } else {
      // Objects may refer to each other in any way, so each is looked into once.
      if (nb::cast<bool>(found[1])) objects_.insert(held_.emplace_back(nb::borrow(node)).ptr());
      for (const nb::handle pair : found[0]) {
        const nb::object key = pair[0];
        Visit(pair[1], visitor_.Child(place, key, below_top && PyLong_Check(key.ptr())));
      }
    }
    open_.pop_back();
  }

  const SampleTypes& types_;
  Visitor& visitor_;
  // The containers that lead to the present node.
  std::vector<PyObject*> open_;
  std::unordered_set<PyObject*> objects_;
  std::vector<nb::object> held_;
};

}  // namespace sureload::python
