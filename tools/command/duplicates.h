#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "tools/command/report/conclusions.h"

namespace sureload {

/// Finds files with the same contents, as a site's "image not available" picture leaves them.
class Duplicates {
 public:
  /// Each file once, with its place among its sample's files. Empty files are passed over.
  void Add(const FileRead& read, std::int64_t sample, std::size_t place);

  /// The groups, largest first: `most` of them with a few names each or, with no `most`, all.
  [[nodiscard]] Section Describe(const Dataset& dataset, std::optional<std::size_t> most);

 private:
  struct Entry {
    std::uint64_t hash;
    std::uint64_t size;
    std::uint32_t sample;
    std::uint32_t place;

    auto operator<=>(const Entry&) const = default;
  };

  std::vector<Entry> files_;
};

}  // namespace sureload
