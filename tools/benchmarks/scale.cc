// Measures the time to the first batch, and the peak memory, for manifests of a million and of ten
// million files. The files themselves are simulated.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>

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

void Measure(const std::string& file, int files) {
  const auto peak = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return 1024.0 * static_cast<double>(usage.ru_maxrss);
  };
  const double before = peak();
  const auto start = std::chrono::steady_clock::now();
  Spec spec = Spec::FromYaml(
      "fields: {image: {path: '{class}/{name}.JPEG', format: bytes}, label: {class: "
      "'{class}'}}\npolicy: fail");
  spec.manifest = file;
  Loader loader(spec, {.batch_size = 64,
                       .shuffle = true,
                       .log = "",
                       .file_system = std::make_shared<Simulated>(),
                       .on_message = [](Severity, const std::string&) {}});
  loader.Next();
  fmt::print("{:>10} files: first batch after {:.2f} s, {:.0f} bytes of memory a file\n",
             loader.samples(),
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
             (peak() - before) / files);
}

// A process of its own has a peak of its own.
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
  bool fine = true;
  for (const int files : {1'000'000, 10'000'000}) {
    fine = fine && sureload::InChild(sureload::WriteManifest, file, files) &&
           sureload::InChild(sureload::Measure, file, files);
  }
  std::filesystem::remove(file);
  return fine ? 0 : 1;
}
