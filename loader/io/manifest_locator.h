#pragma once

#include <memory>
#include <optional>
#include <string>

#include "loader/io/manifest.h"

namespace sureload {

/// Finds files in a manifest by the paths that other code opens them with. Thread-safe.
class ManifestLocator {
 public:
  /// `root` is the data's absolute folder. Unless the user gave it, the data may have moved since.
  ManifestLocator(std::shared_ptr<const Manifest> manifest, const std::string& root, bool given);

  [[nodiscard]] const std::string& root() const { return root_; }

  struct Place {
    std::optional<ManifestEntry> entry;
    /// The path is not even within the folder that the manifest describes.
    bool outside = false;
  };
  /// `path` is absolute. Links are followed only if it is not plainly within the root.
  [[nodiscard]] Place Find(const std::string& path) const;
  /// Whether the manifest lists it, going by the path's text alone.
  [[nodiscard]] bool PlainlyLists(const std::string& path) const;

 private:
  [[nodiscard]] std::optional<std::string_view> WithinRoot(std::string_view path) const;

  std::shared_ptr<const Manifest> manifest_;
  // Both end in a slash.
  std::string root_;
  std::string real_root_;
  bool given_;
};

}  // namespace sureload
