// Damages each byte of a small file in turn, and has the loader, `check`, the guard and `imread`
// decode it under a cap on memory. Usage: sureload_sweep FILE FIELD SHARE SEED
//
// FIELD is a field of a spec, in YAML. Each byte has each bit flipped, and is set to 0 and to 255.
// SHARE is the share of those trials to make, as SEED picks them. It prints what came of them, as
// JSON. A child process does the work, and another goes on after one that fails.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "codecs/any_file.h"
#include "codecs/decode.h"
#include "codecs/examine.h"
#include "codecs/like_imread.h"
#include "loader/syntax/text_file.h"
#include "values/elements.h"
#include "values/hash.h"

namespace sureload {
namespace {

constexpr std::uint64_t kTrialsPerByte = 10;
constexpr std::uint64_t kSpareMemory = 512 << 20;
constexpr unsigned kCpuSecondsPerTrial = 10;

enum Outcome : std::uint8_t { kRejected, kUnchanged, kOtherValues, kOtherShape, kGrown, kOutcomes };
constexpr std::array kOutcomeNames = {"rejected", "unchanged", "other_values", "other_shape",
                                      "grown"};

// Shared with the child.
struct Progress {
  std::uint64_t trial = 0;
  std::array<std::uint64_t, kOutcomes> counts{};
  std::array<char, 200> exception{};
};

class Sweep {
 public:
  Sweep(std::string path, const std::string& field, double share, std::string seed)
      : path_(std::move(path)),
        field_(Spec::FromYaml("fields: {x: " + field + "}").fields[0]),
        share_(share),
        seed_(std::move(seed)) {}

  nlohmann::json Run() {
    if (!clean_.ok()) throw std::runtime_error(path_ + ": " + clean_.fault().message);
    void* shared =
        mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Progress& progress = *new (shared) Progress;
    nlohmann::json result = {{"failures", nlohmann::json::array()}};
    for (; progress.trial < kTrialsPerByte * file_.size(); ++progress.trial) {
      const pid_t child = fork();
      if (child == 0) Work(progress);
      int status = 0;
      waitpid(child, &status, 0);
      if (status == 0) break;
      std::string cause = progress.exception.data();
      if (WIFSIGNALED(status))
        cause = WTERMSIG(status) == SIGPROF ? "hang" : strsignal(WTERMSIG(status));
      result["failures"].push_back(fmt::format("byte {} as {:#04x}: {}",
                                               progress.trial / kTrialsPerByte,
                                               DamagedByte(progress.trial), cause));
    }
    for (int outcome = 0; outcome < kOutcomes; ++outcome)
      result[kOutcomeNames.at(outcome)] = progress.counts.at(outcome);
    return result;
  }

 private:
  [[nodiscard]] std::uint8_t DamagedByte(std::uint64_t trial) const {
    const std::uint64_t kind = trial % kTrialsPerByte;
    if (kind >= 8) return kind == 8 ? 0 : 255;
    return file_.values<std::uint8_t>()[trial / kTrialsPerByte] ^ 1 << kind;
  }

  [[nodiscard]] Result<Array> DecodeInEachWay(const Array& file) const {
    DecodeAnyFile(file, path_);
    Examine(file, path_);
    std::ignore = DecodeLikeImread(file, 1, {});
    return Decode(file, path_, field_, {});
  }

  [[nodiscard]] Outcome Judge(const Result<Array>& array) const {
    if (!array.ok()) return kRejected;
    if (array.value().size() > clean_.value().size()) return kGrown;
    if (array.value().shape() != clean_.value().shape()) return kOtherShape;
    return array.value().text() == clean_.value().text() ? kUnchanged : kOtherValues;
  }

  [[noreturn]] void Work(Progress& progress) const try {
    std::uint64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit memory{pages * getpagesize() + kSpareMemory, RLIM_INFINITY};
    const rlimit no_core{};
    setrlimit(RLIMIT_AS, &memory);
    setrlimit(RLIMIT_CORE, &no_core);
    for (std::uint64_t& trial = progress.trial; trial < kTrialsPerByte * file_.size(); ++trial) {
      if (static_cast<double>(Hash(fmt::format("{} {}", seed_, trial)) >> 11) >= share_ * 0x1p53)
        continue;
      const Array damaged = CopyOf(file_);
      damaged.values<std::uint8_t>()[trial / kTrialsPerByte] = DamagedByte(trial);
      if (damaged.text() == file_.text()) continue;
      const itimerval deadline{.it_value = {.tv_sec = kCpuSecondsPerTrial}};
      setitimer(ITIMER_PROF, &deadline, nullptr);
      ++progress.counts.at(Judge(DecodeInEachWay(damaged)));
    }
    _exit(0);
  } catch (const std::exception& error) {
    std::snprintf(progress.exception.data(), progress.exception.size(), "%s", error.what());
    _exit(1);
  }

  std::string path_;
  Field field_;
  double share_;
  std::string seed_;
  Array file_ = [bytes = TextArray(ReadWholeFile(path_, "file"))] {
    return bytes.View(DType::kBytes, bytes.shape());
  }();
  // This also loads the libraries, before the cap is set.
  Result<Array> clean_ = DecodeInEachWay(file_);
};

}  // namespace
}  // namespace sureload

int main(int count, char** words) try {
  if (count != 5) throw std::invalid_argument("usage: sureload_sweep FILE FIELD SHARE SEED");
  std::puts(
      sureload::Sweep(words[1], words[2], std::stod(words[3]), words[4]).Run().dump().c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
