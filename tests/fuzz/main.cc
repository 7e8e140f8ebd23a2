// libFuzzer's entry. SURELOAD_FUZZ names the corpus folder, and so the target; without it, this
// lists the targets.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "tests/fuzz/targets.h"

namespace sureload {
namespace {

const FuzzTarget* chosen = nullptr;

void Choose() {
  const char* corpus = std::getenv("SURELOAD_FUZZ");
  for (const FuzzTarget& target : FuzzTargets()) {
    if (corpus == nullptr) std::puts(target.name.c_str());
    if (corpus != nullptr && std::filesystem::path(corpus).filename() == target.name)
      chosen = &target;
  }
  if (chosen == nullptr) std::exit(corpus == nullptr ? 0 : 2);
  std::filesystem::create_directories(corpus);
  for (std::size_t i = 0; i < chosen->seeds.size(); ++i)
    std::ofstream(std::string(corpus) + "/seed" + std::to_string(i)) << chosen->seeds[i];
}

}  // namespace

}  // namespace sureload

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  sureload::Choose();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sureload::chosen->run({data, data + size});
  return 0;
}
