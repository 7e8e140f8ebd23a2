#include "loader/checks/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "loader/checks/check_type.h"
#include "values/elements.h"

namespace sureload {
namespace {

std::string ShapeText(const Shape& shape) {
  std::vector<std::string> axes;
  for (const std::int64_t axis : shape)
    axes.push_back(axis == Layout::kAnySize ? "*" : std::to_string(axis));
  return fmt::format("[{}]", fmt::join(axes, ", "));
}

}  // namespace

Layout Layout::For(Collate collate, DType dtype, Shape shape) {
  if (collate == Collate::kConcat && !shape.empty()) shape[0] = kAnySize;
  if (collate == Collate::kPad || collate == Collate::kList) std::ranges::fill(shape, kAnySize);
  return {dtype, std::move(shape)};
}

std::string Layout::ToString() const {
  if (IsText(dtype) && shape == Shape{kAnySize}) return std::string(Name(dtype));
  return fmt::format("{} {}", Name(dtype), ShapeText(shape));
}

std::size_t Schema::Add(std::string name, Check check) {
  fields_.push_back({std::move(name), std::move(check)});
  return fields_.size() - 1;
}

bool Schema::ChecksForm(std::size_t field) const {
  bool any = false;
  ForEachRule<FormRule>([&](const FormRule& rule) { any |= rule.applies(check(field)); });
  return any;
}

std::vector<Fault> Schema::CheckForm(std::size_t field, DType dtype, const Shape& shape) const {
  std::vector<Fault> faults;
  ForEachRule<FormRule>([&](const FormRule& rule) {
    if (!rule.applies(check(field))) return;
    if (auto fault = rule.judge(check(field), dtype, shape)) faults.push_back(std::move(*fault));
  });
  return faults;
}

std::optional<Fault> Schema::CheckAxes(std::size_t field, const Shape& shape, AxisSizes& sizes,
                                       std::size_t& other) const {
  const auto& axes = check(field).shape;
  if (!axes || axes->size() != shape.size()) return std::nullopt;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::string& name = (*axes)[i].name;
    if (name.empty()) continue;
    const AxisSize known = sizes.try_emplace(name, AxisSize{shape[i], field}).first->second;
    if (known.size == shape[i]) continue;
    other = known.field;
    return Fault{Reason::kShape,
                 fmt::format("has the shape {}, so {} is {}, but it is {} in {}", ToString(shape),
                             name, shape[i], known.size, fields_[other].name),
                 fmt::format("{} = {}", name, known.size), ToString(shape)};
  }
  return std::nullopt;
}

std::optional<Fault> Schema::CheckLayout(std::size_t field, DType dtype, const Shape& shape) const {
  const auto& required = layout(field);
  return required ? CompareLayout(*required, dtype, shape, "the other samples") : std::nullopt;
}

std::optional<Fault> CompareLayout(const Layout& layout, DType dtype, const Shape& shape,
                                   std::string_view whose) {
  if (!std::ranges::equal(layout.shape, shape, [](auto wanted, auto size) {
        return wanted == Layout::kAnySize || wanted == size;
      })) {
    return Fault{Reason::kShape,
                 fmt::format("has the shape {}, but {} have {}", ToString(shape), whose,
                             ShapeText(layout.shape)),
                 ShapeText(layout.shape), ToString(shape)};
  }
  if (layout.dtype == dtype) return std::nullopt;
  return Fault{Reason::kDtype,
               fmt::format("is {}, but {} are {}", Name(dtype), whose, Name(layout.dtype)),
               std::string(Name(layout.dtype)), std::string(Name(dtype))};
}

}  // namespace sureload
