#include "loader/pipeline/field_evidence.h"

#include <algorithm>
#include <cmath>

#include "values/elements.h"

namespace sureload {
namespace {

// Whether two columns side by side could be x and y. A sweep, a sound and an embedding have too
// many negative values for that, and a list of yes and no has no others than 0 and 1.
bool LiesInImage(const Array& array, std::int64_t longest_side) {
  if (array.size() == 0) return false;
  const std::size_t width = array.shape().size() > 1 ? array.shape().back() : 1;
  std::vector<std::size_t> inside(width);
  bool only_flags = true;
  double sum = 0;
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    std::size_t i = 0;
    for (const T scalar : Scalars<T>(array)) {
      const auto value = static_cast<double>(Widen(scalar));
      // -1 and NaN stand for a point that nobody marked.
      const bool outside =
          (value < 0 && value != -1) || value > 2 * static_cast<double>(longest_side);
      inside[i++ % width] += outside ? 0 : 1;
      only_flags &= value == 0 || value == 1;
      sum += value;
    }
  });
  const auto fits = [&](std::size_t count) { return 4 * count >= 3 * (array.size() / width); };
  if (only_flags) return false;
  if (array.shape().size() == 1) {
    // A flat list of places has them in pairs, or in threes with a flag. Probabilities add up to 1.
    const bool groups = array.size() % 2 == 0 || (array.size() % 3 == 0 && array.size() > 3);
    return groups && fits(inside[0]) && std::fabs(sum - 1) > 1e-4;
  }
  return std::ranges::adjacent_find(inside, [&](std::size_t x, std::size_t y) {
           return fits(x) && fits(y);
         }) != inside.end();
}

// Whole numbers beside them may be classes, but only in one column.
bool HasOnlyShares(const Array& array) {
  const std::size_t width = array.shape().back();
  std::vector<bool> beyond(width);
  bool fractions = false;
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    std::size_t i = 0;
    for (const T scalar : Scalars<T>(array)) {
      const auto value = static_cast<double>(Widen(scalar));
      if (value > 1) beyond[i % width] = true;
      fractions |= value > 0 && value < 1;
      ++i;
    }
  });
  return fractions && std::count(beyond.begin(), beyond.end(), true) <= (width > 4 ? 1 : 0);
}

}  // namespace

void FieldEvidence::Add(const Sample::FieldState& state, std::int64_t longest_side) {
  // No annotation of one image is longer than this, or wider.
  constexpr std::int64_t kMostRows = 4096;
  constexpr std::int64_t kWidestRow = 512;
  layouts_.push_back(state.decoded);
  if (!state.decoded) return;
  ++decoded_;
  const Traits& traits = state.traits;
  pictures_ += traits.picture ? 1 : 0;
  palettes_ += traits.palette ? 1 : 0;
  holes_ += traits.holes ? 1 : 0;
  vectors_ |= traits.vectors;
  if (traits.palette || traits.few_values > 1) {
    ++few_values_;
  } else if (traits.few_values != 1) {
    ++many_values_;
  }
  const Shape& shape = state.decoded->shape;
  const DType dtype = state.decoded->dtype;
  if (traits.picture || field_.role || IsText(dtype) || IsComplex(dtype) || shape.empty() ||
      std::ranges::count(shape, 0) > 0)
    return;
  const bool small = shape.size() <= 3 && shape[0] <= kMostRows && shape.back() <= kWidestRow;
  const bool within = small && state.annotation && LiesInImage(*state.annotation, longest_side);
  ++(within ? within_image_ : beyond_image_);
  in_shares_ += within && sureload::IsFloat(dtype) && HasOnlyShares(*state.annotation) ? 1 : 0;
}

std::optional<DType> FieldEvidence::dtype() const {
  const auto first = std::ranges::find_if(layouts_, &std::optional<Layout>::has_value);
  return first == layouts_.end() ? std::nullopt : std::optional((*first)->dtype);
}

bool FieldEvidence::IsArray() const {
  if (decoded_ == 0) return field_.format == Format::kTable || field_.format == Format::kRaw;
  return std::ranges::any_of(layouts_, [](const std::optional<Layout>& layout) {
    return layout && !IsText(layout->dtype) &&
           std::ranges::any_of(layout->shape, [](std::int64_t size) { return size != 1; });
  });
}

bool FieldEvidence::IsPictureFile() const { return 2 * pictures_ > decoded_; }

bool FieldEvidence::HasFewValues() const { return few_values_ > many_values_; }

bool FieldEvidence::IsNarrow() const {
  constexpr std::int64_t kWidestRow = 9;
  const Shape shape = example();
  return !IsPictureFile() && shape.size() == 2 && shape[1] >= 2 && shape[1] <= kWidestRow &&
         std::ranges::all_of(layouts_, [&](const std::optional<Layout>& layout) {
           return !layout || layout->shape.size() != 2 || layout->shape[0] == 0 ||
                  layout->shape[1] == shape[1];
         });
}

bool FieldEvidence::IsGroupsOfPoints() const {
  constexpr std::int64_t kLeastSideOfPicture = 32;
  const Shape shape = example();
  return !IsPictureFile() && shape.size() == 3 && shape[0] < kLeastSideOfPicture && shape[2] >= 2 &&
         shape[2] <= 4 && (RowsVary() || IsFloat());
}

bool FieldEvidence::IsFloat() const {
  return std::ranges::any_of(layouts_, [](const std::optional<Layout>& layout) {
    return layout && sureload::IsFloat(layout->dtype);
  });
}

bool FieldEvidence::RowsVary() const {
  const Shape shape = example();
  return !shape.empty() && std::ranges::any_of(layouts_, [&](const std::optional<Layout>& layout) {
    return layout && !layout->shape.empty() && layout->shape[0] != shape[0];
  });
}

bool FieldEvidence::MayBeCoordinates(bool as_rows) const {
  if (within_image_ + beyond_image_ == 0) return field_.format == Format::kTable;
  const Shape shape = example();
  return within_image_ >= beyond_image_ && (!as_rows || shape.size() > 1 || shape == Shape{4});
}

bool FieldEvidence::HasSizeOf(const FieldEvidence& other) const {
  std::int64_t same = 0;
  for (std::size_t voter = 0; voter < voters(); ++voter) {
    const auto sides = other.SidesIn(voter);
    if (!sides || !layouts_[voter]) continue;
    // The channels may come first or last.
    same += std::ranges::search(layouts_[voter]->shape, Shape{sides->height, sides->width}).empty()
                ? 0
                : 1;
  }
  return 2 * same > decoded_;
}

bool FieldEvidence::HasRowsOf(const FieldEvidence& other) const {
  // Two arrays may well have four rows each by chance.
  constexpr std::int64_t kLeastFixedRows = 17;
  std::int64_t same = 0;
  std::int64_t both = 0;
  for (std::size_t voter = 0; voter < voters(); ++voter) {
    const std::optional<Layout>& own = layouts_[voter];
    const std::optional<Layout>& others = other.layouts_[voter];
    if (!own || !others || own->shape.empty() || others->shape.empty() || IsText(own->dtype))
      continue;
    ++both;
    same += own->shape[0] == others->shape[0] ? 1 : 0;
  }
  const Shape shape = example();
  const bool telling = RowsVary() || (!shape.empty() && shape[0] >= kLeastFixedRows) ||
                       (field_.role == Role::kKeypoints && shape.size() == 3) ||
                       (!field_.role && field_.collate && field_.collate != Collate::kStack);
  return same > 0 && 10 * same >= 9 * both && telling && !IsPictureFile();
}

std::optional<Sides> FieldEvidence::SidesIn(std::size_t voter) const {
  const std::optional<Layout>& layout = layouts_[voter];
  return layout ? StoredSides(field_, layout->shape) : std::nullopt;
}

Shape FieldEvidence::example() const {
  for (const std::optional<Layout>& layout : layouts_) {
    if (layout && std::ranges::count(layout->shape, 0) == 0) return layout->shape;
  }
  return {};
}

}  // namespace sureload
