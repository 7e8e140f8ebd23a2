#include "loader/io/extension_case.h"

#include <system_error>
#include <utility>

#include "loader/io/retry.h"

namespace sureload {
namespace {

// What `ask` gives for the first spelling that is there.
template <typename Ask>
auto InEitherCase(const std::string& path, const Ask& ask) {
  try {
    return ask(path);
  } catch (const std::system_error& error) {
    if (!MeansAbsent(error.code().value())) throw;
    for (const std::string& other : OtherSpellings(path)) {
      try {
        return ask(other);
      } catch (const std::system_error& next) {
        if (!MeansAbsent(next.code().value())) throw;
      }
    }
    throw;
  }
}

class EitherCase : public FileSystem {
 public:
  explicit EitherCase(std::shared_ptr<FileSystem> storage) : storage_(std::move(storage)) {}

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override {
    return InEitherCase(path, [&](const std::string& name) { return storage_->Open(name, cache); });
  }

  FileVersion PresentVersion(const std::string& path) override {
    return InEitherCase(path,
                        [&](const std::string& name) { return storage_->PresentVersion(name); });
  }

  std::vector<DirectoryEntry> List(const std::string& directory) override {
    return storage_->List(directory);
  }
  bool HasEntries(const std::string& root) override { return storage_->HasEntries(root); }

 private:
  std::shared_ptr<FileSystem> storage_;
};

}  // namespace

std::vector<std::string> OtherSpellings(const std::string& path) {
  const std::size_t dot = path.find_last_of("./");
  std::vector<std::string> spellings;
  if (dot == std::string::npos || path[dot] != '.') return spellings;
  for (const auto& [from, to] : {std::pair{'A', 'a'}, {'a', 'A'}}) {
    std::string other = path;
    for (std::size_t i = dot; i < other.size(); ++i) {
      if (other[i] >= from && other[i] < from + 26)
        other[i] = static_cast<char>(other[i] - from + to);
    }
    if (other != path) spellings.push_back(std::move(other));
  }
  return spellings;
}

std::shared_ptr<FileSystem> WithEitherExtensionCase(std::shared_ptr<FileSystem> storage) {
  return std::make_shared<EitherCase>(std::move(storage));
}

}  // namespace sureload
