#include "os/cpus.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace sureload {
namespace {

// Version 2 has "quota period" in one file and version 1 a file for each. No limit is "max" or -1.
double QuotaOf(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

int LocalRanks() {
  for (const char* variable :
       {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"}) {
    const char* text = std::getenv(variable);
    std::istringstream number(text != nullptr ? text : "");
    if (std::int64_t ranks = 0; number >> ranks && number.eof())
      return static_cast<int>(std::clamp<std::int64_t>(ranks, 1, 4096));
  }
  return 1;
}

}  // namespace

double CpuQuota(const std::string& membership, const std::string& mount) {
  double tightest = 0;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    for (std::filesystem::path group = path;; group = group.parent_path()) {
      const double quota =
          QuotaOf(std::filesystem::path(mount) / controllers / group.relative_path());
      if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
      if (!group.has_relative_path()) break;
    }
  }
  return tightest;
}

int UsableCpus() {
  const auto machine = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  cpu_set_t set;
  const double allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : machine;
  const double quota = CpuQuota("/proc/self/cgroup", "/sys/fs/cgroup");
  // A launcher that pinned each rank to its own CPUs has divided them already.
  const bool pinned =
      allowed * LocalRanks() <= machine && std::getenv("TORCHELASTIC_RUN_ID") == nullptr;
  double share = pinned ? allowed : allowed / LocalRanks();
  if (quota > 0) share = std::min(share, quota / LocalRanks());
  return std::max(1, static_cast<int>(std::ceil(share)));
}

void BecomeWorkerThread(const char* name) {
  pthread_setname_np(pthread_self(), name);
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF})
    sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

std::int64_t ThreadSleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace sureload
