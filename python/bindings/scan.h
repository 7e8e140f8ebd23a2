#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "loader/checks/sample_extent.h"
#include "python/bindings/walk.h"

namespace sureload::python {

/// One pass over a batch's samples, which says whether any of them needs a closer look.
class Scan {
 public:
  /// The leaves that have one name in all samples. The items of a list share one.
  struct Field {
    std::string name;
    std::uint64_t id = 0;
    /// Where its last sample's numbers are described, if any had some.
    std::optional<std::size_t> extent;
    bool non_finite = false;
    bool uninspected = false;
    // Keys mostly come in the same order, so the next is tried before the dict is.
    std::vector<std::pair<nb::object, Field*>> children;
    std::size_t next = 0;
    nb::object places;
    Field* items = nullptr;
  };
  struct Place {
    Field* field;
    /// Tells the items of a list apart.
    std::uint64_t path;
  };

  explicit Scan(const SampleTypes& types) : types_(types), walk_(types_, *this), fields_(1) {
    constexpr std::size_t kUsualExtents = 32;
    extents_.reserve(kUsualExtents);
  }
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  /// Decodes the sample's lazy images, and throws what that raises.
  void Add(nb::handle sample);

  /// The fields' names, and what each sample held in each.
  [[nodiscard]] nb::tuple Measures() const;
  /// The fields of which something is so.
  template <typename Test>
  [[nodiscard]] nb::list Names(Test test) const {
    nb::list names;
    for (const Field& field : fields_) {
      if (test(field)) names.append(NameOf(field));
    }
    return names;
  }

  /// Stands for the first sample's structure, types and shapes.
  std::optional<std::uint64_t> form;
  /// All others have the same.
  bool uniform = true;
  bool holds_none = false;
  /// A whole sample is None.
  bool lacks_sample = false;

  Place Child(const Place& parent, nb::handle key, bool is_item);
  void Leaf(const Place& place, nb::handle leaf);
  static void TooDeep(const Place& place) { place.field->uninspected = true; }

 private:
  static nb::str NameOf(const Field& field);
  Field& NewField(const Field& parent, const std::string& key);
  SampleExtent& ExtentOf(Field& field);
  std::uint64_t MeasureLeaf(Field& field, nb::handle leaf);

  SampleTypes types_;
  Walk<Scan> walk_;
  std::deque<Field> fields_;
  std::vector<SampleExtent> extents_;
  std::uint32_t samples_ = 0;
  std::uint64_t sum_ = 0;
};

}  // namespace sureload::python
