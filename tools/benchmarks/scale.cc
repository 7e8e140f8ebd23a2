// Measures the time to the first batch, and the memory, for manifests of a million and of ten
// million files; and then what eight processes take together. The files themselves are simulated.

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "loader/io/manifest.h"
#include "sureload/sureload.h"
#include "values/hash.h"

namespace sureload {
namespace {

// Each file holds its own path, so that no two checksums are alike.
class Simulated : public FileSystem {
 public:
  class Content : public File {
   public:
    explicit Content(std::string text) : text_(std::move(text)) {}
    std::uint64_t Size() override { return text_.size(); }
    std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
      return text_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    }

   private:
    std::string text_;
  };

  std::unique_ptr<File> Open(const std::string& path, Cache /*cache*/) override {
    return std::make_unique<Content>(path);
  }
  std::vector<DirectoryEntry> List(const std::string& /*directory*/) override {
    return {{"n00000000", true}};
  }
};

void WriteManifest(const std::string& file, int files) {
  Manifest manifest;
  for (int i = 0; i < files; ++i) {
    const std::string path = fmt::format("n{0:08}/n{0:08}_{1:05}.JPEG", i / 1000, i % 1000 * 97);
    manifest.Add(path, {path.size(), Hash(path), true});
  }
  manifest.Write(file);
}

Loader LoadFirstBatch(const std::string& file) {
  Spec spec = Spec::FromYaml(
      "fields: {image: {path: '{class}/{name}.JPEG', format: bytes}, label: {class: "
      "'{class}'}}\npolicy: fail");
  spec.manifest = file;
  spec.listing = ListingRule::kManifest;
  Loader loader(spec, {.batch_size = 64,
                       .shuffle = true,
                       .log = "",
                       .file_system = std::make_shared<Simulated>(),
                       .on_message = [](Severity, const std::string&) {}});
  loader.Next();
  return loader;
}

// A figure from /proc that is given in kB, in bytes.
double BytesIn(const std::string& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string word; lines >> word;) {
    if (double number = 0; word == key && lines >> number) return 1024 * number;
  }
  throw std::runtime_error("no such figure");
}

// Shared memory counts once, whether or not any process has touched it yet.
double MemoryOf(const std::vector<pid_t>& processes, double shared_before) {
  double bytes = BytesIn("/proc/meminfo", "Shmem:") - shared_before;
  for (const pid_t process : processes)
    bytes += BytesIn(fmt::format("/proc/{}/status", process), "RssAnon:") +
             BytesIn(fmt::format("/proc/{}/status", process), "VmPTE:");
  return bytes;
}

// Starts ranks, and returns the seconds until the last has had a batch. They then wait to be
// killed.
double StartRanks(const std::string& file, int count, std::vector<pid_t>& ranks) {
  const auto start = std::chrono::steady_clock::now();
  std::array<int, 2> ready{};
  if (pipe(ready.data()) != 0) throw std::runtime_error("no pipe");
  for (int i = 0; i < count; ++i) {
    if (ranks.emplace_back(fork()) != 0) continue;
    Loader loader = LoadFirstBatch(file);
    if (write(ready[1], "", 1) != 1) std::exit(1);
    for (int step = 0; step < 100; ++step) loader.Next();
    close(ready[1]);
    pause();
  }
  close(ready[1]);
  char byte = 0;
  for (int i = 0; i < count; ++i) {
    if (read(ready[0], &byte, 1) != 1) throw std::runtime_error("a rank failed");
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (read(ready[0], &byte, 1) != 0) throw std::runtime_error("a rank failed");
  close(ready[0]);
  return seconds.count();
}

void Measure(const std::string& file, int files) {
  const double shared_before = BytesIn("/proc/meminfo", "Shmem:");
  std::vector<pid_t> ranks;
  const double first = StartRanks(file, 1, ranks);
  const double one = MemoryOf(ranks, shared_before);
  const double later = StartRanks(file, 7, ranks);
  const double eight = MemoryOf(ranks, shared_before);
  for (const pid_t rank : ranks) {
    kill(rank, SIGKILL);
    waitpid(rank, nullptr, 0);
  }
  fmt::print("| {} | {:.2f} s | {:.0f} bytes | {:.2f} s | {:.2f} |\n", files, first, one / files,
             later, eight / one);
}

// Ranks must not inherit the memory that writing the manifest took.
bool InChild(void (*work)(const std::string&, int), const std::string& file, int files) {
  if (fork() == 0) {
    work(file, files);
    std::exit(0);
  }
  int status = 1;
  return wait(&status) > 0 && status == 0;
}

}  // namespace
}  // namespace sureload

// NOLINTNEXTLINE(bugprone-exception-escape): a failure should end the benchmark loudly.
int main() {
  const std::string file =
      std::filesystem::temp_directory_path() / fmt::format("sureload-scale-{}", getpid());
  std::puts(
      "| Files | First batch | Memory a file | Seven more, at once | Eight, times one's memory |\n"
      "|--:|--:|--:|--:|--:|");
  std::fflush(stdout);
  bool fine = true;
  for (const int files : {1'000'000, 10'000'000}) {
    fine = fine && sureload::InChild(sureload::WriteManifest, file, files) &&
           sureload::InChild(sureload::Measure, file, files);
  }
  std::filesystem::remove(file);
  return fine ? 0 : 1;
}
