#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "loader/policy/budget.h"

namespace sureload {

/// The class that one field gives a sample.
struct SampleClass {
  std::string field;
  std::string name;
  /// How many samples of the dataset have it.
  std::int64_t size = 0;
};

using SampleIds = std::unordered_set<std::int64_t>;

/// Finds what the budget is too coarse to see: a class that has lost all its samples, and NaN in
/// much of a small dataset. It goes by the distinct samples that were rejected in one epoch.
class LossWatch {
 public:
  struct Options {
    /// In the dataset; 0 or less if that is unknown.
    std::int64_t samples = 0;
    std::optional<Budget> budget;
    Syntax syntax = Syntax::kSpec;
    /// An epoch may show this rank only one in so many of a class's samples.
    std::int64_t seen_one_in = 1;
    /// Tries the class's other samples, and returns whether one passes. May be empty.
    std::function<bool(const SampleClass& of, const SampleIds& rejected)> finds_sound_sample;
  };

  explicit LossWatch(Options options) : options_(std::move(options)) {}

  /// Returns the message to stop with, if this rejection is one too many.
  std::optional<std::string> Count(const Record& rejection,
                                   const std::vector<SampleClass>& classes);

 private:
  [[nodiscard]] bool IsLost(const SampleClass& of, const SampleIds& rejected) const;
  std::optional<std::string> CountNonFinite(const Record& rejection);

  Options options_;
  std::int64_t epoch_ = 0;
  // By field and name.
  std::map<std::pair<std::string, std::string>, SampleIds> of_class_;
  // By field.
  std::map<std::string, SampleIds> non_finite_;
};

}  // namespace sureload
