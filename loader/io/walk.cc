#include "loader/io/walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

#include "loader/io/deadline.h"
#include "loader/io/storage_error.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

struct Walker {
  const std::shared_ptr<FileSystem>& file_system;
  const std::string& root;
  const Io& io;
  const std::function<bool(std::string_view)>& enter;
  const std::function<void(std::string_view)>& visit;
  std::vector<std::uint64_t> ancestors;

  [[nodiscard]] std::vector<DirectoryEntry> List(std::string_view prefix,
                                                 bool may_be_absent) const {
    const std::string path =
        JoinPath(root, prefix.substr(0, prefix.size() - (prefix.size() > 1 ? 1 : 0)));
    try {
      return WithRetries(io, [&] {
        return WithDeadline(io, "listing " + path,
                            [storage = file_system, path] { return storage->List(path); });
      });
    } catch (const std::system_error& error) {
      if (may_be_absent && MeansAbsent(error.code().value())) return {};
      throw OutageError(fmt::format("cannot list {}: {}", path, error.what()));
    }
  }

  void Descend(const std::string& prefix, bool top) {
    std::vector<DirectoryEntry> entries = List(prefix, top);
    for (DirectoryEntry& entry : entries) {
      if (top && entry.name == ".") ancestors.push_back(entry.identity);
      if (entry.is_directory) entry.name += '/';
    }
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    for (const DirectoryEntry& entry : entries) {
      if (IsHidden(std::string_view(entry.name).substr(0, entry.name.find('/')))) continue;
      const std::string path = prefix + entry.name;
      if (!entry.is_directory) {
        visit(path);
      } else if ((entry.identity == 0 || std::ranges::count(ancestors, entry.identity) == 0) &&
                 enter(path)) {
        ancestors.push_back(entry.identity);
        Descend(path, false);
        ancestors.pop_back();
      }
    }
  }
};

}  // namespace

void Walk(const std::shared_ptr<FileSystem>& file_system, const std::string& root,
          const std::string& folder, const Io& io,
          const std::function<bool(std::string_view)>& enter,
          const std::function<void(std::string_view)>& visit) {
  Walker{file_system, root, io, enter, visit, {}}.Descend(
      folder.empty() || folder == "/" ? folder : folder + "/", true);
}

}  // namespace sureload
