#include "loader/log/log_file.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "loader/log/json_line.h"
#include "loader/log/log_reader.h"
#include "loader/log/secrets.h"
#include "os/file_status.h"
#include "sureload/errors.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

std::string SafeName(std::string_view text) {
  std::string name(text.substr(0, 100));
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  return name;
}

std::string Stem(std::string_view run, int rank) {
  return fmt::format("{}.rank{}", SafeName(run), rank);
}

[[noreturn]] void FailToWrite(const std::string& path, const std::error_code& error) {
  throw OutageError(
      fmt::format("cannot write the log {}: {}; give `log` a folder that can be written", path,
                  error.message()));
}

}  // namespace

LogFile::LogFile(const std::string& folder, std::string_view run, int rank) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) FailToWrite(folder, error);
  for (int restart = 0; !file_.valid(); ++restart) {
    path_ = std::filesystem::path(folder) / fmt::format("{}.{}.jsonl", Stem(run, rank), restart);
    file_ = Descriptor::Open(path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
    if (!file_.valid() && errno != EEXIST) FailToWrite(path_, {errno, std::generic_category()});
  }
}

void LogFile::Write(std::string_view lines) const {
  std::string clean;
  for (const std::string_view line : Split(lines, '\n')) {
    if (!line.empty()) clean += RecordWithoutSecrets(std::string(line)) + '\n';
  }
  if (!file_.Write(clean)) FailToWrite(path_, {errno, std::generic_category()});
  if (const auto status = StatusOf(file_.get()); status && status->st_nlink == 0) {
    throw OutageError(fmt::format(
        "the log {} has been deleted during the run, so its records would be lost", path_));
  }
}

void AppendRecord(const std::string& path, std::string_view event, std::int64_t epoch,
                  const nlohmann::ordered_json& keys) {
  const std::optional<LogEntry> start = LogCursor(path).Next();
  if (!start) throw SpecError(fmt::format("the log {} has been emptied", path));
  nlohmann::ordered_json record = RecordHeading(start->run, event, start->rank, epoch);
  record.update(keys);
  const Descriptor file = Descriptor::Open(path, O_WRONLY | O_APPEND);
  if (!file.valid() || !file.Write(RecordWithoutSecrets(JsonLine(record)) + '\n'))
    FailToWrite(path, {errno, std::generic_category()});
}

std::string NameRun(std::string_view label, std::string_view identity, const std::string& folder,
                    int rank, int world_size) {
  std::string key(identity);
  if (world_size == 1) key += fmt::format("|{}|{}", std::random_device()(), std::random_device()());
  for (const char* variable :
       {"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const char* value = std::getenv(variable)) key += fmt::format("|{}", value);
  }
  for (int earlier = 0;; ++earlier) {
    std::string run = fmt::format("{}-{}", SafeName(label),
                                  Hex(Hash(fmt::format("{}|{}", key, earlier))).substr(0, 8));
    std::error_code unreadable;
    if (folder.empty() ||
        !std::filesystem::exists(std::filesystem::path(folder) / (Stem(run, rank) + ".0.jsonl"),
                                 unreadable))
      return run;
  }
}

}  // namespace sureload
