// Measures the time of a sample that more cores could not share: that of the consumer's thread, and
// that for which the other threads hold locks. Its files are so small that nothing else costs.

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "loader/io/manifest.h"
#include "sureload/sureload.h"
#include "values/hash.h"

namespace sureload {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kFiles = 25'600;
constexpr int kBatchSize = 256;
constexpr int kEpochs = 10;
// A lock that seems held for longer had its thread put off the CPU.
constexpr std::chrono::microseconds kPreempted(100);

std::atomic<bool> timing_locks = false;
std::atomic<std::int64_t> held_nanoseconds = 0;
std::atomic<std::int64_t> locks_taken = 0;
thread_local bool is_consumer = false;
thread_local int depth = 0;
thread_local Clock::rep taken_at = 0;

void NoteLock() {
  if (depth++ == 0 && timing_locks && !is_consumer)
    taken_at = Clock::now().time_since_epoch().count();
}

void NoteUnlock() {
  if (--depth > 0 || !timing_locks || is_consumer) return;
  if (const auto held = Clock::now().time_since_epoch() - Clock::duration(taken_at);
      held < kPreempted) {
    held_nanoseconds += held.count();
    ++locks_taken;
  }
}

double CpuSeconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

void WriteFiles(const std::filesystem::path& folder) {
  Manifest manifest;
  for (int i = 0; i < kFiles; ++i) {
    const std::string path = fmt::format("c{:02}/{:05}.bin", i / 1024, i);
    const std::string bytes = fmt::format("{:016}", i);
    std::filesystem::create_directories((folder / path).parent_path());
    std::ofstream(folder / path) << bytes;
    manifest.Add(path, {bytes.size(), Hash(bytes), true});
  }
  manifest.Write(folder / "manifest");
}

void Measure(const std::filesystem::path& folder, std::string_view name, std::string_view format) {
  Loader loader(Spec::FromYaml(
                    fmt::format("manifest: manifest\nfields: {{x: {{path: '{{c}}/{{n}}.bin', {}}}, "
                                "label: {{class: '{{c}}'}}}}",
                                format),
                    folder),
                {.batch_size = kBatchSize,
                 .shuffle = true,
                 .log = folder / "log",
                 .on_message = [](Severity, const std::string&) {}});
  const auto load = [&](int epochs) {
    for (int epoch = 0; epoch < epochs; ++epoch) {
      while (loader.Next()) {
      }
    }
  };
  load(1);
  constexpr double kSamples = 1.0 * kFiles * kEpochs;
  const auto start = Clock::now();
  const std::array before = {CpuSeconds(CLOCK_PROCESS_CPUTIME_ID),
                             CpuSeconds(CLOCK_THREAD_CPUTIME_ID)};
  load(kEpochs);
  const double rate = kSamples / std::chrono::duration<double>(Clock::now() - start).count();
  const double all = 1e6 * (CpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - before[0]) / kSamples;
  const double consumer = 1e6 * (CpuSeconds(CLOCK_THREAD_CPUTIME_ID) - before[1]) / kSamples;
  // Apart, since the timing has a cost.
  held_nanoseconds = locks_taken = 0;
  timing_locks = true;
  load(kEpochs);
  timing_locks = false;
  const double locks = 1e-3 * static_cast<double>(held_nanoseconds) / kSamples;
  fmt::print("| {} | {:.0f} | {:.1f} | {:.1f} | {:.1f} in {:.1f} | {:.0f}% | {:.0f} |\n", name,
             rate, all, consumer, locks, static_cast<double>(locks_taken) / kSamples,
             100 * (consumer + locks) / all, 1e6 / (consumer + locks));
}

}  // namespace
}  // namespace sureload

// The linker's --wrap sends the loader's calls here.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);
int __real_pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  const int result = __real_pthread_mutex_lock(mutex);
  sureload::NoteLock();
  return result;
}
int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  sureload::NoteUnlock();
  return __real_pthread_mutex_unlock(mutex);
}
int __wrap_pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  sureload::NoteUnlock();
  const int result = __real_pthread_cond_wait(condition, mutex);
  sureload::NoteLock();
  return result;
}
}
// NOLINTEND(bugprone-reserved-identifier)

// NOLINTNEXTLINE(bugprone-exception-escape): a failure should end the benchmark loudly.
int main() {
  sureload::is_consumer = true;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("sureload-serial-{}", getpid());
  sureload::WriteFiles(folder);
  fmt::print(
      "| A sample | Samples/s | CPU µs | Consumer, µs | Locks, µs in how many | Serial | Cap, "
      "samples/s |\n|---|--:|--:|--:|--:|--:|--:|\n");
  sureload::Measure(folder, "Checked by the thread that read it", "format: raw, dtype: int32");
  sureload::Measure(folder, "Passed on to a decode thread", "format: table");
  std::filesystem::remove_all(folder);
}
