#include "tests/cpp/harness.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "loader/io/manifest.h"
#include "values/hash.h"

namespace sureload {

LoaderFixture::LoaderFixture()
    : folder_(std::filesystem::temp_directory_path() / "sureload-test-XXXXXX") {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
}

LoaderFixture::~LoaderFixture() {
  storage_->ReleaseHungReads();
  std::filesystem::remove_all(folder_);
}

void LoaderFixture::PutPoints(int count, const std::vector<int>& bad) {
  for (int i = 0; i < count; ++i) {
    const float value = std::ranges::count(bad, i) > 0 ? NAN : static_cast<float>(i);
    storage_->Put(fmt::format("{:03}.bin", i), BytesOf<float>({value, value}));
  }
}

std::string LoaderFixture::Write(const std::string& name, std::string_view text) {
  std::string path = folder_ + "/" + name;
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

std::string LoaderFixture::Index() {
  Manifest manifest;
  for (const auto& [path, bytes] : storage_->files())
    manifest.Add(path, {bytes.size(), Hash(bytes), true});
  manifest.Write(folder_ + "/manifest");
  return "manifest: manifest\n";
}

Spec LoaderFixture::Parse(std::string_view yaml) {
  Spec spec = Spec::FromYaml(yaml, folder_);
  spec.root = "/data";
  spec.io.backoff = 0.0001;
  return spec;
}

Loader LoaderFixture::Make(const Spec& spec, LoaderOptions options) {
  options.file_system = storage_;
  if (options.log == LoaderOptions().log) options.log.clear();
  options.on_record = [this](const Record& record) { records_.push_back(record); };
  options.on_message = [this](Severity, const std::string& message) {
    messages_ += message + "\n";
  };
  return Loader(spec, options);
}

std::vector<Batch> LoaderFixture::Drain(Loader& loader) {
  std::vector<Batch> batches;
  while (auto batch = loader.Next()) batches.push_back(*batch);
  return batches;
}

std::vector<Batch> LoaderFixture::Load(std::string_view yaml, LoaderOptions options) {
  Loader loader = Make(yaml, std::move(options));
  return Drain(loader);
}

std::vector<std::string> LoaderFixture::Events() {
  std::vector<std::string> events;
  for (const Record& record : records_)
    events.push_back(
        fmt::format("{} {} {}", Name(record.event), Name(record.fault.reason), record.path));
  return events;
}

}  // namespace sureload
