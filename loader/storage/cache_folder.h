#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "sureload/spec.h"

namespace sureload {

/// Copies of files on a local disk, within a bound that all processes on it keep together. The
/// least recently used go first. It may be deleted at any time. Thread-safe. Methods throw
/// OutageError if it cannot be written.
class CacheFolder {
 public:
  explicit CacheFolder(const LocalCache& options);

  /// Nothing if there is no copy. Throws StorageError if there is one and it is damaged.
  [[nodiscard]] std::optional<std::string> Get(const std::string& key) const;
  [[nodiscard]] bool Has(const std::string& key) const;
  void Remove(const std::string& key) const;
  void Put(const std::string& key, std::string_view bytes) const;
  /// Whether a file of this size is kept at all.
  [[nodiscard]] bool Admits(std::uint64_t size) const { return size <= limit_ / 2; }

 private:
  [[nodiscard]] std::string PathOf(const std::string& key) const;
  [[nodiscard]] std::error_code TryToPut(const std::string& key, std::string_view bytes) const;
  [[nodiscard]] std::uint64_t Evict(std::uint64_t target) const;
  void Require(bool succeeded) const;

  std::string folder_;
  std::uint64_t limit_;
};

}  // namespace sureload
