#include "loader/pipeline/stages/join_parts.h"
#include "loader/pipeline/stages/stages.h"
#include "loader/pipeline/stages/stand_in.h"
#include "loader/policy/repair.h"

namespace sureload {
namespace {

class FieldChecker {
 public:
  FieldChecker(const Dataset& dataset, std::size_t index, FieldVerdict& verdict, AxisSizes& sizes)
      : dataset_(dataset),
        index_(index),
        field_(dataset.spec.fields[index]),
        verdict_(verdict),
        sizes_(sizes) {}

  std::optional<CheckedField> Run(DecodedField decoded) {
    std::vector<Part> parts = FillIn(std::move(decoded));
    // Cameras of different sizes may agree once they are resized, unless a rule looks at them
    // before.
    const Check& check = field_.check;
    const bool join_first = !dataset_.plans[index_].reshaped ||
                            dataset_.schema.ChecksForm(index_) || !check.custom.empty();
    std::optional<FieldValue> value;
    if (join_first && !verdict_.rejected()) value = JoinParts(field_, index_, parts, verdict_);
    if (value && !CheckForm(*value)) return std::nullopt;
    // Files that decoded are checked even if another did not, so that `check` reports them all.
    bool changed = false;
    for (Part& part : parts) changed |= CheckAndMend(part);
    if (verdict_.rejected()) return std::nullopt;
    if (value && changed) value = JoinParts(field_, index_, parts, verdict_);
    if (value && (!changed || CheckForm(*value))) CheckWhole(*value);
    if (verdict_.rejected()) return std::nullopt;
    return CheckedField{
        index_, std::move(parts), std::move(value),
        check.finite && check.finite_except.empty() && !verdict_.Kept(Reason::kNonFinite)};
  }

 private:
  // Leaves out the parts that it does not fill.
  std::vector<Part> FillIn(DecodedField decoded) {
    std::size_t filled = 0;
    for (; filled < decoded.absences.size() && !verdict_.rejected(); ++filled) {
      const Absence& absence = decoded.absences[filled];
      Part& part = decoded.parts[absence.part];
      Result<Array> stand_in = MakeStandIn(dataset_, index_, decoded, absence, sizes_);
      if (!stand_in.ok()) {
        verdict_.Report(stand_in.fault(), part.file);
        break;
      }
      part.array = std::move(stand_in.value());
    }
    for (std::size_t left = decoded.absences.size(); left > filled; --left) {
      decoded.parts.erase(decoded.parts.begin() +
                          static_cast<std::ptrdiff_t>(decoded.absences[left - 1].part));
    }
    return std::move(decoded.parts);
  }

  // Returns whether the field is still good.
  bool CheckForm(const FieldValue& value) {
    for (const Fault& fault : dataset_.schema.CheckForm(index_, value.dtype, value.shape)) {
      if (!verdict_.rejected() && !verdict_.Tolerated(fault.reason))
        verdict_.Report(fault, std::nullopt, {.keep = true});
    }
    return !verdict_.rejected();
  }

  // Returns whether it changed the part.
  bool CheckAndMend(Part& part) {
    if (part.checked) return false;
    Repair repair = CheckAndRepair(dataset_.policy, field_.name, field_.check, part.array,
                                   {.to_nothing = !dataset_.plans[index_].decoding.needs_rows});
    part.checked = repair.rulings.empty();
    for (Ruling& ruling : repair.rulings)
      verdict_.Record(std::move(ruling.fault), part.file, ruling.decision.action);
    if (repair.rows) {
      part.rows_left.resize(part.array.shape()[0]);
      for (const std::int64_t row : *repair.rows) part.rows_left[row] = true;
    }
    if (repair.mended) part.array = *repair.mended;
    return repair.mended.has_value();
  }

  void CheckWhole(const FieldValue& value) {
    std::size_t other = index_;
    if (const auto fault = dataset_.schema.CheckAxes(index_, value.shape, sizes_, other)) {
      verdict_.Suspect(other, *fault);
      verdict_.Report(*fault, std::nullopt, {.keep = true});
    }
    if (field_.check.custom.empty()) return;
    const Array whole = value.Whole();
    for (const CustomCheck& check : field_.check.custom) {
      if (const auto fault = verdict_.rejected() ? std::nullopt : check(whole))
        verdict_.Report(*fault, std::nullopt, {.keep = true});
    }
  }

  const Dataset& dataset_;
  std::size_t index_;
  const Field& field_;
  FieldVerdict& verdict_;
  AxisSizes& sizes_;
};

}  // namespace

std::vector<std::size_t> CheckOrder(const DecodedSample& decoded) {
  std::vector<std::size_t> order;
  order.reserve(decoded.fields.size());
  for (const bool complete : {true, false}) {
    for (std::size_t field = 0; field < decoded.fields.size(); ++field) {
      if (decoded.fields[field].absences.empty() == complete) order.push_back(field);
    }
  }
  return order;
}

CheckedSample CheckStage(const Dataset& dataset, DecodedSample decoded,
                         std::span<FieldVerdict> verdicts) {
  CheckedSample checked;
  checked.fields.reserve(decoded.fields.size());
  AxisSizes sizes;
  for (const std::size_t index : CheckOrder(decoded)) {
    FieldChecker checker(dataset, index, verdicts[index], sizes);
    if (auto field = checker.Run(std::move(decoded.fields[index])))
      checked.fields.push_back(std::move(*field));
  }
  return checked;
}

}  // namespace sureload
