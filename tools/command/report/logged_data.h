#pragma once

#include <memory>
#include <optional>
#include <string>

#include "loader/io/manifest_locator.h"
#include "loader/io/reader.h"
#include "loader/log/log_entry.h"
#include "sureload/spec.h"

namespace sureload {

/// The files of a logged run, as they are now. A guarded DataLoader has no spec, and logs whole
/// paths.
class LoggedData {
 public:
  /// `manifest` is the run's, or empty. Throws Error if the data cannot be reached from here.
  LoggedData(const LogEntry& start, const std::string& manifest);

  /// One try, verified if the manifest lists the file. Throws Error if the storage is down.
  FileRead Read(const std::string& path);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  /// Null if the spec has none of that name.
  [[nodiscard]] const Field* FieldNamed(const std::string& name) const;

 private:
  Spec spec_;
  // Unset if the run had no manifest, or that cannot be read.
  std::shared_ptr<const ManifestLocator> manifest_;
  std::optional<Reader> reader_;
};

}  // namespace sureload
