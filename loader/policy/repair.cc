#include "loader/policy/repair.h"

#include <fmt/core.h>

#include <set>

#include "loader/checks/value_rules.h"
#include "values/elements.h"

namespace sureload {

Repair CheckAndRepair(const Policy& policy, std::string_view field, const Check& check,
                      const Array& array, Repairable repairable) {
  Repair repair;
  std::set<Reason> kept;
  std::set<Reason> repaired;
  for (std::vector<Fault> faults = CheckValues(check, array); !faults.empty();) {
    Fault fault = faults.front();
    faults.erase(faults.begin());
    if (kept.contains(fault.reason)) continue;
    // Each repair gets one try; a fill may itself break a rule.
    const bool fresh = repairable.values && !repaired.contains(fault.reason);
    Remedies remedies{.keep = true,
                      .drop_rows = fresh && repairable.rows && !array.shape().empty(),
                      .fill = fresh};
    Decision decision = Decide(policy, field, fault.reason, remedies);
    if (decision.action == Action::kFill && !Holds(array.dtype(), decision.value)) {
      fault.message += fmt::format("; they cannot be filled, as {} does not fit {}", decision.value,
                                   Name(array.dtype()));
      remedies.fill = false;
      decision = Decide(policy, field, fault.reason, remedies);
    }
    repair.rulings.push_back({fault, decision});
    if (Rejects(decision.action)) {
      // A rule that says `fail` for another of these faults still holds.
      std::erase_if(faults, [&](const Fault& other) {
        return decision.action == Action::kFail ||
               Decide(policy, field, other.reason, remedies).action != Action::kFail;
      });
    } else if (decision.action == Action::kKeep) {
      kept.insert(fault.reason);
    } else {
      const Array before = repair.mended.value_or(array);
      if (decision.action == Action::kFill) {
        repair.mended = FillValues(check, before, fault.reason, decision.value);
      } else {
        RowList rows = RowsWithout(check, before, fault.reason);
        repair.mended = TakeRows(before, rows);
        for (std::int64_t& row : rows) row = repair.rows ? (*repair.rows)[row] : row;
        repair.rows = std::move(rows);
      }
      repaired.insert(fault.reason);
      faults = CheckValues(check, *repair.mended);
      if (repair.mended->size() == 0 && !repairable.to_nothing) {
        fault.message += "; no row is left";
        repair.rulings.push_back({fault, Decide(policy, field, fault.reason, {})});
        break;
      }
    }
  }
  return repair;
}

}  // namespace sureload
