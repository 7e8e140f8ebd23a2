#include "loader/pipeline/varying_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "codecs/decode.h"
#include "loader/spec/roles.h"
#include "loader/spec/validate.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {

std::optional<Fault> FindVaryingRows(const Field& field, const Policy& policy,
                                     const std::optional<Layout>& usual, const FieldValue& value) {
  if (!usual || field.collate.value_or(Collate::kStack) != Collate::kStack || value.shape.empty() ||
      usual->shape.empty() || usual->shape[0] == value.shape[0] || IsText(value.dtype) ||
      HasRuleFor(policy, field.name, Reason::kShape))
    return std::nullopt;
  const bool same_rows =
      std::ranges::equal(std::span(value.shape).subspan(1), std::span(usual->shape).subspan(1));
  if (!same_rows && !LacksWidth(field, value.shape) && !LacksWidth(field, usual->shape))
    return std::nullopt;
  // Raw data that has too few rows was cut, and an image that has is of another size. But where an
  // array mostly has a row or two, they are a count of things.
  constexpr std::int64_t kWidestRow = 16;
  const Shape& shape = usual->shape;
  const bool few =
      field.format == Format::kAuto && field.transform.empty() &&
      (shape.size() == 1 ? shape[0] <= 1
                         : shape.size() == 2 && shape[0] <= 2 && shape[1] <= kWidestRow);
  const bool listed =
      field.format == Format::kTable || field.format == Format::kJson || !field.value.empty() ||
      (!field.paths.empty() && field.join == Join::kStack) ||
      (field.format == Format::kAuto && (HoldsRows(field) || !field.rows_of.empty()));
  if (!few && !listed) return std::nullopt;
  const std::string remedy = fmt::format(
      "give the field `collate: pad`, `concat` or `list`; or reject such samples with `check: "
      "{{shape: {}}}`",
      ToString(shape));
  return Fault{
      .reason = Reason::kShape,
      .message = fmt::format("has {} where most samples have {}, so they cannot be stacked; {}",
                             Count(value.shape[0], "row"), shape[0], remedy),
      .remedy = remedy};
}

}  // namespace sureload
