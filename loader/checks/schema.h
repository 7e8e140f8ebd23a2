#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sureload/spec.h"

namespace sureload {

/// A type and a shape, in which kAnySize stands for an axis that is free.
struct Layout {
  static constexpr std::int64_t kAnySize = -1;

  DType dtype = DType::kBytes;
  Shape shape;

  /// What samples must share to be collated that way.
  static Layout For(Collate collate, DType dtype, Shape shape);

  [[nodiscard]] std::string ToString() const;
  bool operator==(const Layout&) const = default;
  bool operator<(const Layout& other) const {
    return std::tie(dtype, shape) < std::tie(other.dtype, other.shape);
  }
};

/// The sizes that named axes have in one sample, and the fields that set them.
struct AxisSize {
  std::int64_t size;
  std::size_t field;
};
using AxisSizes = std::map<std::string, AxisSize>;

/// Turns a sample's arrays into faults, or none. It has no threads and does no I/O; const use is
/// thread-safe. The rules about values are in value_rules.h.
class Schema {
 public:
  /// Returns the field's index.
  std::size_t Add(std::string name, Check check);
  /// Makes a layout binding for the field as it is batched.
  void Require(std::size_t field, Layout layout) { fields_[field].layout = std::move(layout); }

  [[nodiscard]] const Check& check(std::size_t field) const { return fields_.at(field).check; }
  [[nodiscard]] const std::optional<Layout>& layout(std::size_t field) const {
    return fields_[field].layout;
  }

  [[nodiscard]] bool ChecksForm(std::size_t field) const;
  /// The rules about the type and the shape, but for the names of axes.
  [[nodiscard]] std::vector<Fault> CheckForm(std::size_t field, DType dtype,
                                             const Shape& shape) const;
  /// Compares named axes with `sizes`, and adds to it. On a fault, `other` is the field that
  /// disagrees.
  std::optional<Fault> CheckAxes(std::size_t field, const Shape& shape, AxisSizes& sizes,
                                 std::size_t& other) const;
  /// The layout that Require set, if it did.
  [[nodiscard]] std::optional<Fault> CheckLayout(std::size_t field, DType dtype,
                                                 const Shape& shape) const;

 private:
  struct Entry {
    std::string name;
    Check check;
    std::optional<Layout> layout;
  };
  std::vector<Entry> fields_;
};

/// A fault unless the array fits `layout`, which is that of `whose`, as in "the other samples".
std::optional<Fault> CompareLayout(const Layout& layout, DType dtype, const Shape& shape,
                                   std::string_view whose);

}  // namespace sureload
