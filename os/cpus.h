#pragma once

#include <cstdint>
#include <string>

namespace sureload {

/// This process's share of the CPUs: its affinity and cgroup quota, divided among the ranks that
/// the launcher started on this machine. At least 1.
int UsableCpus();

/// The tightest CPU quota on the cgroups that `membership` lists, as /proc/self/cgroup does, or on
/// their parents. 0 if there is none.
double CpuQuota(const std::string& membership, const std::string& mount);

/// Names the calling thread, and leaves signals to the program's own threads.
void BecomeWorkerThread(const char* name);

/// How often this thread has slept. Unlike elapsed time, that is not inflated by busy CPUs.
std::int64_t ThreadSleeps();

}  // namespace sureload
