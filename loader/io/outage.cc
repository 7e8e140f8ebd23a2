#include "loader/io/outage.h"

#include <fmt/core.h>

#include <algorithm>

#include "loader/syntax/text_file.h"

namespace sureload {

bool MayBeOutage(Reason reason) {
  return reason == Reason::kMissing || reason == Reason::kUnreadable || reason == Reason::kTimeout;
}

std::string FindOutage(FileSystem& file_system, const std::string& root) {
  return file_system.HasEntries(root) ? "" : "it is empty";
}

std::string SharedFolder(std::string_view failed, std::string_view good) {
  const std::string_view same(failed.begin(), std::ranges::mismatch(failed, good).in1);
  return std::string(same.substr(0, std::max<std::size_t>(same.rfind('/'), 1)));
}

OutageError RootIsGone(const std::string& root, std::string_view cause, const std::string& path) {
  return OutageError(
      fmt::format("the data root {} is gone ({}), noticed while reading {}; is it still {}?", root,
                  cause, path, IsRemote(root) ? "up" : "mounted"));
}

void RequireFewHangs(int hanging, const Io& io, const std::string& path) {
  if (hanging <= std::max(2 * io.concurrency, 2 * io.retries + 16)) return;
  throw OutageError(fmt::format(
      "{} reads are hanging, the last of {}; the storage seems to be down", hanging, path));
}

}  // namespace sureload
