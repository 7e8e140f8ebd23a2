#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// What a spec's `shards` stand for: names with `*`, `?`, `[a-z]`, `{000..127}` and `{a,b}`.
class ShardNames {
 public:
  /// Throws SpecError.
  explicit ShardNames(const Spec& spec);

  [[nodiscard]] bool Matches(const std::string& shard) const;
  /// Those that are named with no wildcard.
  [[nodiscard]] std::vector<std::string> plain() const { return {plain_.begin(), plain_.end()}; }
  /// Their paths from the root, in order. Only wildcards need a listing. Throws SpecError for none.
  [[nodiscard]] std::vector<std::string> Find(const std::shared_ptr<FileSystem>& storage) const;
  /// What {shard} is for this one: its path below the folder that all share, with ":" for "/".
  [[nodiscard]] std::string Label(std::string_view shard) const;

 private:
  const Spec& spec_;
  std::set<std::string> plain_;
  std::vector<std::string> wild_;
  std::string folder_;
};

}  // namespace sureload
