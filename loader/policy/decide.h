#pragma once

#include <string_view>
#include <vector>

#include "loader/spec/validate.h"
#include "sureload/record.h"
#include "sureload/spec.h"

namespace sureload {

/// Which of the actions that keep a sample are possible for one fault.
struct Remedies {
  bool keep = false;
  bool drop_rows = false;
  bool fill = false;
};

struct Decision {
  Action action = Action::kReplace;
  double value = 0;
};

inline Event EventOf(Action action) {
  if (Rejects(action)) return Event::kRejected;
  return action == Action::kKeep ? Event::kKept : Event::kRepaired;
}

/// The first rule that matches and whose action is possible, or else `on_bad`.
Decision Decide(const Policy& policy, std::string_view field, Reason reason, Remedies remedies);

/// Moves to the front the rejection that decides a sample's fate: the first `fail`, else the first.
void PutDecidingFirst(std::vector<Finding>& rejections);

}  // namespace sureload
