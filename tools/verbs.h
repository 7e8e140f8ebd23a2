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
};
int RunLoad(const LoadArguments& arguments);

struct AuditArguments {
  std::string target;
  std::string manifest;
  std::string log;
  std::string shard = "0/1";
  int threads = 0;
  bool json = false;
  bool update = false;
};
int RunCheck(const AuditArguments& arguments);
int RunIndex(const AuditArguments& arguments);

/// The whole command, as main() would run it. Never throws.
int RunCommand(int argc, const char* const* argv);

}  // namespace sureload
