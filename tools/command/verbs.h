#pragma once

#include <cstdint>
#include <string>

#include "sureload/loader.h"

// Each verb returns the exit status, or throws an Error.

namespace sureload {

inline constexpr int kExitFine = 0;
inline constexpr int kExitBadData = 1;
inline constexpr int kExitWrongUse = 2;

struct LoadArguments {
  std::string spec;
  LoaderOptions loader;
  std::int64_t epochs = 1;
  std::string policy;
  std::string state;
  bool json = false;
  std::string preview;
};
int RunLoad(const LoadArguments& arguments);
/// For `load --preview`, with the spec that it has read.
int RunPreview(Spec spec, const LoadArguments& arguments);

struct AuditArguments {
  std::string target;
  std::string manifest;
  std::string log;
  /// "I/N", or empty for all of the samples.
  std::string shard;
  std::string run;
  bool merge = false;
  int threads = 0;
  bool json = false;
  bool update = false;
  std::string policy;
  std::string html;
  bool duplicates = false;
  bool no_seek = false;
};
int RunCheck(const AuditArguments& arguments);
int RunIndex(const AuditArguments& arguments);

struct CacheArguments {
  std::string spec;
  int threads = 0;
  bool dry_run = false;
};
int RunCache(const CacheArguments& arguments);

struct LogArguments {
  std::string log = LoaderOptions().log;
  bool json = false;
  bool csv = false;
  bool follow = false;
  bool exclude_list = false;
  bool all = false;
  std::string html;
  /// Filters; an empty one lets all through.
  std::vector<std::string> runs;
  std::vector<std::string> reasons;
  std::vector<std::string> fields;
  std::vector<std::string> events;
  std::vector<std::int64_t> ranks;
  std::vector<std::int64_t> epochs;
};

int RunLog(const LogArguments& arguments);

struct ExplainArguments {
  std::string log = LoaderOptions().log;
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  std::string run;
  int rank = 0;
  std::string save;
  bool json = false;
};

int RunExplain(const ExplainArguments& arguments);

/// `split` chooses among folders such as train and val; if empty, training's is taken.
int RunInfer(const std::string& folder, const std::string& split);

/// The whole command, as main() would run it. Never throws.
int RunCommand(int argc, const char* const* argv);

}  // namespace sureload
