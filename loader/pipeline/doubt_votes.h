#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"

namespace sureload {

/// Finds the doubts that many samples raise. A few such samples are rejected; many show that the
/// spec lacks a key. It also learns the rate of each field of sound.
class DoubtVotes {
 public:
  explicit DoubtVotes(Dataset& dataset) : dataset_(dataset), fields_(dataset.spec.fields.size()) {}

  void Add(const Sample& sample);
  /// Whether the voters so far disagree.
  [[nodiscard]] bool split() const;
  /// Gives the dataset its rates.
  [[nodiscard]] std::vector<Refusal> Conclude() const;

 private:
  struct Doubt {
    Finding example;
    std::int64_t votes = 0;
  };
  struct FieldVotes {
    // Those that had values and raised no doubt. An empty table shows nothing either way.
    std::int64_t clear = 0;
    // By their remedies.
    std::map<std::string, Doubt> doubts;
    std::map<std::int64_t, std::int64_t> rates;
  };

  [[nodiscard]] std::optional<Refusal> SettleRate(std::size_t index) const;

  Dataset& dataset_;
  std::vector<FieldVotes> fields_;
};

}  // namespace sureload
