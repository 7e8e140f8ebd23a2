#pragma once

#include <memory>
#include <optional>
#include <string>

#include "loader/io/manifest.h"
#include "os/file_status.h"

namespace sureload {

/// Finds files in a manifest by the paths that other code opens them with. Thread-safe.
class ManifestLocator {
 public:
  /// Reads the manifest at `path`. `root` is the data's absolute folder. Without it, that is where
  /// the manifest says, unless the data has moved since. Throws SpecError.
  ManifestLocator(std::string path, const std::optional<std::string>& root);

  [[nodiscard]] const Manifest& manifest() const { return *manifest_; }
  [[nodiscard]] const std::string& manifest_path() const { return path_; }
  [[nodiscard]] const std::string& root() const { return root_; }

  struct Place {
    std::optional<ManifestEntry> entry;
    /// The path is not even within the folder that the manifest describes.
    bool outside = false;
    /// What the manifest calls a file that it lists.
    std::string name;
  };
  /// `path` is absolute. Links are followed only if the manifest does not list it as it is.
  [[nodiscard]] Place Find(const std::string& path) const;
  /// Whether the manifest lists it, going by the path's text alone.
  [[nodiscard]] bool PlainlyLists(const std::string& path) const;
  /// The path of an entry that is a link to this file, or "". It goes through all entries.
  [[nodiscard]] std::string FindLinkTo(const FileStatus& file) const;

 private:
  [[nodiscard]] Place PlaceOf(std::string_view name) const;
  [[nodiscard]] std::optional<std::string_view> WithinRoot(std::string_view path) const;

  std::string path_;
  std::shared_ptr<const Manifest> manifest_;
  // Both end in a slash.
  std::string root_;
  std::string real_root_;
  bool given_;
};

}  // namespace sureload
