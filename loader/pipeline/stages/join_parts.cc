#include "loader/pipeline/stages/join_parts.h"

#include "loader/policy/vote.h"

namespace sureload {

std::optional<FieldValue> JoinParts(const Field& field, std::size_t index,
                                    std::span<const Part> parts, FieldVerdict& verdict) {
  const bool concat = field.join == Join::kConcat;
  if (field.paths.empty() || (parts.size() == 1 && concat))
    return FieldValue{parts[0].dtype(), parts[0].shape(), {parts[0].array}};
  LayoutVote vote;
  for (const Part& part : parts) {
    vote.Add(Layout::For(concat ? Collate::kConcat : Collate::kStack, part.dtype(), part.shape()));
  }
  const Layout common = vote.Ranked()[0].first;
  FieldValue value{common.dtype, common.shape};
  std::int64_t rows = 0;
  for (const Part& part : parts) {
    value.parts.push_back(part.array);
    rows += concat && !part.shape().empty() ? part.shape()[0] : 1;
    if (auto fault = CompareLayout(common, part.dtype(), part.shape(), "the field's other files")) {
      verdict.Suspect(index, *fault);
      verdict.Report(*fault, part.file);
    }
  }
  if (verdict.rejected()) return std::nullopt;
  if (!concat || value.shape.empty()) value.shape.insert(value.shape.begin(), 0);
  value.shape[0] = rows;
  return value;
}

}  // namespace sureload
