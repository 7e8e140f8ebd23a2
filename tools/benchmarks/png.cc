// Compares our fast path for PNG with libpng, on one thread and with the files in memory.
//
//   bench_png FOLDER...

#include "codecs/formats/png.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "loader/syntax/text_file.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr int kRounds = 7;

double SecondsToDecode(const std::vector<std::string>& files, decltype(DecodePng) decode) {
  const auto start = std::chrono::steady_clock::now();
  for (const std::string& file : files)
    std::ignore = decode(std::as_bytes(std::span(file)), PngExpansion::kNone, {}).value();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Compare(const std::string& folder) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".png") files.push_back(ReadWholeFile(entry.path(), "PNG"));
  }
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round)
    ratios.push_back(SecondsToDecode(files, DecodeWithLibpng) / SecondsToDecode(files, DecodePng));
  std::ranges::sort(ratios);
  fmt::print("{}, {}: {:.2f} times libpng's speed ({:.2f} to {:.2f})\n", folder,
             Count(std::ssize(files), "PNG file"), ratios[kRounds / 2], ratios.front(),
             ratios.back());
}

}  // namespace
}  // namespace sureload

int main(int argc, char** argv) {
  try {
    for (const char* folder : std::span(argv, argc).subspan(1)) sureload::Compare(folder);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
