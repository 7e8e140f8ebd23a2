#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "os/descriptor.h"

namespace sureload {

/// A new file in the log's folder, which only this process writes, and only its owner may read.
class LogFile {
 public:
  /// Creates the folder too. Throws OutageError.
  LogFile(const std::string& folder, std::string_view run, int rank);

  /// Whole lines of JSON, which lose any URL's login and query. They are with the kernel when it
  /// returns. Throws OutageError.
  void Write(std::string_view lines) const;
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor file_;
};

/// Adds a record with these further keys to a log file, whose loader may be gone by now. The run
/// and the rank are those of the file. Throws OutageError or SpecError.
void AppendRecord(const std::string& path, std::string_view event, std::int64_t epoch,
                  const nlohmann::ordered_json& keys);

/// Names a run, as in "drive-7f3a91c2", with the same result on every rank and no communication.
/// `identity` tells a program's loaders apart. Later runs differ by the launcher's job id, or by
/// the files that earlier ones left in `folder`.
std::string NameRun(std::string_view label, std::string_view identity, const std::string& folder,
                    int rank, int world_size);

}  // namespace sureload
