#include "loader/policy/losses.h"

#include <fmt/format.h>

#include "loader/log/wording.h"
#include "loader/policy/advice.h"
#include "loader/policy/vote.h"
#include "values/text.h"

namespace sureload {

bool LossWatch::IsLost(const SampleClass& of, const SampleIds& rejected) const {
  if (std::ssize(rejected) >= of.size) return true;
  const std::int64_t share = (of.size + options_.seen_one_in - 1) / options_.seen_one_in;
  return std::ssize(rejected) == share && options_.finds_sound_sample &&
         !options_.finds_sound_sample(of, rejected);
}

std::optional<std::string> LossWatch::CountNonFinite(const Record& rejection) {
  // Fewer may be accidents, however small the dataset is.
  constexpr std::int64_t kLeastByDesign = 8;
  const std::optional<Budget>& budget = options_.budget;
  const bool chosen = !budget || budget->total || budget->fraction > Budget().fraction;
  if (rejection.fault.reason != Reason::kNonFinite || chosen || options_.samples <= 0)
    return std::nullopt;
  SampleIds& ids = non_finite_[rejection.field];
  ids.insert(rejection.id);
  if (std::ssize(ids) < kLeastByDesign || !IsByDesign(std::ssize(ids), options_.samples))
    return std::nullopt;
  return fmt::format("at least {} of the {} hold NaN or Inf, such as {}: {}{}", ids.size(),
                     sureload::Count(options_.samples, "sample"), rejection.name,
                     Describe(static_cast<const Finding&>(rejection)),
                     HowToAllow({rejection}, options_.syntax));
}

std::optional<std::string> LossWatch::Count(const Record& rejection,
                                            const std::vector<SampleClass>& classes) {
  if (std::exchange(epoch_, rejection.epoch) != rejection.epoch) {
    of_class_.clear();
    non_finite_.clear();
  }
  for (const SampleClass& of : classes) {
    SampleIds& ids = of_class_[{of.field, of.name}];
    if (!ids.insert(rejection.id).second || !IsLost(of, ids)) continue;
    // A run that is started again must find it lost again.
    ids.clear();
    return fmt::format(
        "the class \"{}\" has lost all of its {}, so the model would never see it. One is {}: {}\n"
        "Restore these files or, to go on without the class, {}.",
        PrintableLine(of.name), sureload::Count(of.size, "sample"), rejection.name,
        Describe(static_cast<const Finding&>(rejection)),
        options_.syntax == Syntax::kSpec ? "list its samples under `exclude`"
                                         : "leave its samples out of the Dataset");
  }
  return CountNonFinite(rejection);
}

}  // namespace sureload
