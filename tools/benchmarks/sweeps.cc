// Compares the loader, with checksums and column ranges on, with a bare two-thread loop that reads
// the same lidar sweeps into a batch buffer and checks nothing.
//
//   bench_sweeps [SWEEP.bin]    a nuScenes sweep, or none for a generated stand-in

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "loader/io/manifest.h"
#include "loader/syntax/text_file.h"
#include "os/descriptor.h"
#include "sureload/sureload.h"
#include "values/hash.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr int kCopies = 400;
constexpr int kEpochs = 20;
constexpr int kRounds = 7;

constexpr std::string_view kSpec = R"(
manifest: sweeps.manifest
fields:
  points:
    path: "{frame}.bin"
    format: raw
    dtype: float32
    columns: 5
    check: {shape: ["1000..", 5], range: {"0..2": [-250, 250], "3": [0, 255], "4": [0, 31]}}
    collate: concat
)";

std::string StandIn() {
  std::vector<float> values(std::size_t{34688} * 5);
  Random random(0);
  for (float& value : values) value = static_cast<float>(random.Uniform(0, 31));
  return std::string(AsText(std::as_bytes(std::span(values))));
}

std::string FileName(int copy) { return fmt::format("{:04}.bin", copy); }

template <typename Work>
double Rate(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return kCopies * kEpochs /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void ReadBare(const std::filesystem::path& folder, std::size_t size, int batch_size) {
  const auto read_half = [&](int half) {
    std::vector<char> batch(batch_size * size);
    for (int i = 0; i < kCopies * kEpochs / 2; ++i) {
      const Descriptor file(open((folder / FileName((2 * i + half) % kCopies)).c_str(), O_RDONLY));
      if (std::cmp_not_equal(pread(file.get(), batch.data() + i % batch_size * size, size, 0),
                             size))
        std::abort();
    }
  };
  const std::jthread other(read_half, 1);
  read_half(0);
}

void ReadChecked(const std::filesystem::path& folder, int batch_size) {
  Loader loader(Spec::FromYaml(kSpec, folder), {.batch_size = batch_size,
                                                .shuffle = true,
                                                .threads = 2,
                                                .log = folder / "logs",
                                                .on_message = [](Severity, const std::string&) {}});
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    while (loader.Next()) {
    }
  }
  if (const Stats stats = loader.stats(); stats.rejected + stats.unverified > 0)
    throw Error("the sweep did not pass its checks");
}

void Compare(const std::filesystem::path& folder, std::size_t size, int batch_size) {
  std::vector<double> bare;
  std::vector<double> checked;
  for (int round = 0; round < kRounds; ++round) {
    bare.push_back(Rate([&] { ReadBare(folder, size, batch_size); }));
    checked.push_back(Rate([&] { ReadChecked(folder, batch_size); }));
  }
  fmt::print("Batches of {}:\n", batch_size);
  for (const auto& [name, rates] : {std::pair{"bare loop", &bare}, {"sureload", &checked}}) {
    std::ranges::sort(*rates);
    fmt::print("{:10} {:6.0f} sweeps a second (from {:.0f} to {:.0f})\n", name,
               (*rates)[kRounds / 2], rates->front(), rates->back());
  }
  fmt::print("ratio      {:6.2f}\n", checked[kRounds / 2] / bare[kRounds / 2]);
}

void Run(const std::string& sweep) {
  const auto folder =
      std::filesystem::temp_directory_path() / fmt::format("sureload-sweeps-{}", getpid());
  std::filesystem::create_directory(folder);
  Manifest manifest;
  for (int copy = 0; copy < kCopies; ++copy) {
    std::ofstream(folder / FileName(copy), std::ios::binary) << sweep;
    manifest.Add(FileName(copy), {sweep.size(), Hash(sweep)});
  }
  manifest.Write(folder / "sweeps.manifest");
  sync();
  for (const int batch_size : {8, 32}) Compare(folder, sweep.size(), batch_size);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace sureload

int main(int argc, char** argv) {
  try {
    if (argc < 2) std::puts("No sweep was given, so this uses a generated stand-in.");
    sureload::Run(argc > 1 ? sureload::ReadWholeFile(argv[1], "sweep") : sureload::StandIn());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
