#include "loader/io/manifest_locator.h"

#include <filesystem>
#include <utility>

namespace sureload {
namespace {

namespace fs = std::filesystem;

std::string Resolved(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real.string();
}

}  // namespace

ManifestLocator::ManifestLocator(std::string path, const std::optional<std::string>& root)
    : path_(std::move(path)),
      manifest_(std::make_shared<const Manifest>(Manifest::Share(path_))),
      root_(
          fs::path(root.value_or(
              (fs::weakly_canonical(path_).parent_path() / manifest_->root()).lexically_normal())) /
          ""),
      real_root_(fs::path(Resolved(root_)) / ""),
      given_(root.has_value()) {}

ManifestLocator::Place ManifestLocator::PlaceOf(std::string_view name) const {
  return {manifest_->Find(name), false, std::string(name)};
}

std::optional<std::string_view> ManifestLocator::WithinRoot(std::string_view path) const {
  for (const std::string* root : {&root_, &real_root_}) {
    if (path.starts_with(*root)) return path.substr(root->size());
  }
  return std::nullopt;
}

bool ManifestLocator::PlainlyLists(const std::string& path) const {
  const auto name = WithinRoot(path);
  return name && manifest_->Find(*name);
}

ManifestLocator::Place ManifestLocator::Find(const std::string& path) const {
  const bool plain = path.find("/.") == std::string::npos && path.find("//") == std::string::npos;
  const std::string normal = plain ? path : fs::path(path).lexically_normal().string();
  const auto plain_name = WithinRoot(normal);
  if (Place place = plain_name ? PlaceOf(*plain_name) : Place{}; place.entry) return place;
  const std::string real = Resolved(path);
  if (const auto name = WithinRoot(real)) return PlaceOf(*name);
  if (plain_name) return {};
  if (manifest_->Find(normal)) return PlaceOf(normal);
  // The data may have moved. But a namesake of a file that is still in its place, as val/1.png is
  // of train/1.png, must not be held to that file's checksum.
  for (std::size_t slash = 0; !given_ && slash != std::string::npos;
       slash = normal.find('/', slash + 1)) {
    const std::string name = normal.substr(slash + 1);
    std::error_code ignored;
    if (manifest_->Find(name) && !fs::exists(root_ + name, ignored)) return PlaceOf(name);
  }
  return {std::nullopt, true};
}

std::string ManifestLocator::FindLinkTo(const FileStatus& file) const {
  // Many files may have the same size.
  int looks_left = 1000;
  std::string link;
  manifest_->ForEach([&](std::string_view name, const ManifestEntry& entry) {
    if (!link.empty() || std::cmp_not_equal(entry.size, file.st_size) || looks_left == 0) return;
    --looks_left;
    const std::string path = root_ + std::string(name);
    if (const auto status = StatusOf(path); status && SameFile(*status, file)) link = path;
  });
  return link;
}

}  // namespace sureload
