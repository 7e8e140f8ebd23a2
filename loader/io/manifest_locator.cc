#include "loader/io/manifest_locator.h"

#include <filesystem>

namespace sureload {
namespace {

namespace fs = std::filesystem;

std::string Resolved(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real.string();
}

}  // namespace

ManifestLocator::ManifestLocator(std::shared_ptr<const Manifest> manifest, const std::string& root,
                                 bool given)
    : manifest_(std::move(manifest)),
      root_(fs::path(root) / ""),
      real_root_(fs::path(Resolved(root)) / ""),
      given_(given) {}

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
  if (const auto name = WithinRoot(normal)) return {manifest_->Find(*name)};
  const std::string real = Resolved(path);
  if (const auto name = WithinRoot(real)) return {manifest_->Find(*name)};
  if (auto entry = manifest_->Find(normal)) return {entry};
  // The data may have moved. But a namesake of a file that is still in its place, as val/1.png is
  // of train/1.png, must not be held to that file's checksum.
  for (std::size_t slash = 0; !given_ && slash != std::string::npos;
       slash = normal.find('/', slash + 1)) {
    const std::string name = normal.substr(slash + 1);
    std::error_code ignored;
    if (auto entry = manifest_->Find(name); entry && !fs::exists(root_ + name, ignored))
      return {entry};
  }
  return {std::nullopt, true};
}

}  // namespace sureload
