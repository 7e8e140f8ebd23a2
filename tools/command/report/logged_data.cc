#include "tools/command/report/logged_data.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "loader/io/read_now.h"
#include "loader/spec/parse.h"
#include "loader/storage/storage.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

std::shared_ptr<const ManifestLocator> ManifestIfReadable(const std::string& path) try {
  return path.empty() ? nullptr : std::make_shared<ManifestLocator>(path, std::nullopt);
} catch (const SpecError&) {
  return nullptr;
}

}  // namespace

LoggedData::LoggedData(const LogEntry& start, const std::string& manifest)
    : manifest_(ManifestIfReadable(manifest)) {
  const auto settings = nlohmann::ordered_json::parse(start.line);
  spec_ = settings.contains("spec") ? ParseLoggedSpec(settings["spec"].dump()) : Spec{.root = ""};
  // No token, since a log may be anybody's, and would choose where that is sent.
  spec_.io = {.retries = 0, .timeout = 10, .patience = 5};
  spec_.cache = {};
  std::shared_ptr<FileSystem> storage = LocalFileSystem();
  if (!spec_.root.empty()) {
    // Offsets from the manifest save reading every shard's headers.
    const std::shared_ptr<const Manifest> offsets(manifest_,
                                                  manifest_ ? &manifest_->manifest() : nullptr);
    storage =
        Storage(spec_, {.manifest = offsets, .may_stream = true, .from_table = true}).file_system;
  }
  reader_.emplace(Reader::Options{storage, spec_.root, spec_.io, spec_.limits});
}

FileRead LoggedData::Read(const std::string& path) {
  FileRead file{.path = path, .may_stream = true};
  if (manifest_) {
    file.expected = spec_.root.empty() ? manifest_->Find(std::filesystem::absolute(path)).entry
                                       : manifest_->manifest().Find(path);
  }
  return ReadNow(reader_.value(), std::move(file));
}

const Field* LoggedData::FieldNamed(const std::string& name) const {
  const auto field = std::ranges::find(spec_.fields, name, &Field::name);
  return field != spec_.fields.end() ? &*field : nullptr;
}

}  // namespace sureload
