#include "loader/watch/loan.h"

#include <algorithm>
#include <iterator>
#include <string>

namespace sureload {

int Loan::Open(const std::string& path, int flags) {
  Descriptor file = Descriptor::Open(path, flags, false);
  const auto now = StatusOf(file.get());
  if (!now || !SameFile(*now, status_) || now->st_size != status_.st_size ||
      Since1970(now->st_mtim) != Since1970(status_.st_mtim))
    return -1;
  return opened_.emplace_back(file.release());
}

std::optional<std::size_t> Loan::Serve(int descriptor, std::span<std::byte> out,
                                       std::optional<std::int64_t> offset) {
  const auto size = static_cast<std::int64_t>(bytes_.size());
  const std::int64_t start = offset ? *offset : Advance(descriptor, 0);
  if (start < 0 || !IsReadOnly(descriptor)) return std::nullopt;
  const auto bytes = bytes_.bytes().subspan(std::min(start, size));
  const std::size_t count = std::min(bytes.size(), out.size());
  if (!offset && count > 0) Advance(descriptor, static_cast<std::int64_t>(count));
  std::ranges::copy(bytes.first(count), out.begin());
  served_ += count;
  return count;
}

std::vector<int> Loan::Outstanding() const {
  std::vector<int> open;
  std::ranges::copy_if(opened_, std::back_inserter(open), [&](int descriptor) {
    const auto status = StatusOf(descriptor);
    return status && SameFile(*status, status_) && IsReadOnly(descriptor);
  });
  return open;
}

bool Loan::DiffersFrom(const Descriptor& file) const {
  std::string now(bytes_.size() + 1, '\0');
  now.resize(std::max<std::int64_t>(file.ReadAt(0, now), 0));
  return now != bytes_.text();
}

}  // namespace sureload
