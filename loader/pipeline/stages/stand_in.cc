#include "loader/pipeline/stages/stand_in.h"

#include <fmt/core.h>

#include <algorithm>

#include "values/elements.h"

namespace sureload {

Result<Array> MakeStandIn(const Dataset& dataset, std::size_t index, const DecodedField& decoded,
                          const Absence& absence, const AxisSizes& sizes) {
  const Field& field = dataset.spec.fields[index];
  const Decoding& decoding = dataset.plans[index].decoding;
  const auto sibling = std::ranges::find_if(
      decoded.parts, [&](const Part& other) { return !decoded.IsAbsent(other); });
  const bool alone = sibling == decoded.parts.end();
  std::optional<Layout> layout = dataset.usual[index];
  if (!alone) layout = Layout{sibling->dtype(), sibling->shape()};
  if (decoding.gives_text() || (!layout && decoding.empty))
    layout = Layout{decoding.empty->dtype(), decoding.empty->shape()};
  std::vector<Axis> axes = field.check.shape.value_or(std::vector<Axis>());
  if (!field.paths.empty() && field.join == Join::kStack && !axes.empty()) axes.erase(axes.begin());
  if (const auto dtype = field.dtype ? field.dtype : field.check.dtype; !layout && dtype)
    layout = Layout{*dtype, Shape(axes.size(), 0)};
  if (!layout || (!IsText(layout->dtype) && !Holds(layout->dtype, absence.fill))) {
    Fault fault = absence.fault;
    fault.message += layout ? fmt::format("; it cannot be filled, as {} does not fit {}",
                                          absence.fill, Name(layout->dtype))
                            : "; it cannot be filled until `check` gives its `dtype` and `shape`";
    return fault;
  }
  Shape& shape = layout->shape;
  const bool ragged = field.paths.empty()
                          ? CollateOf(dataset.spec.fields[index], layout->dtype) != Collate::kStack
                          : field.join == Join::kConcat;
  if (ragged && !shape.empty()) shape[0] = 0;
  for (std::size_t i = 0; i < shape.size() && axes.size() == shape.size() && alone; ++i) {
    const auto named = sizes.find(axes[i].name);
    shape[i] = named != sizes.end() ? named->second.size
                                    : std::clamp(shape[i], axes[i].size.min, axes[i].size.max);
  }
  Array array(layout->dtype, shape);
  Fill(array, IsText(layout->dtype) ? 0 : absence.fill);
  return array;
}

}  // namespace sureload
