#include "loader/log/fingerprints.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace sureload {

void Fingerprints::Add(std::int64_t epoch, std::int64_t step, Fingerprint fingerprint) {
  constexpr std::size_t kMostKept = 16384;
  if (steps_.size() == kMostKept) steps_.pop_front();
  steps_.push_back({epoch, step, fingerprint});
}

Fingerprint Fingerprints::Of(std::int64_t epoch, std::int64_t step) const {
  const auto found = std::find_if(steps_.rbegin(), steps_.rend(), [&](const Step& each) {
    return each.epoch == epoch && each.step == step;
  });
  return found == steps_.rend() ? kNoFingerprint : found->fingerprint;
}

std::string Fingerprints::Digits(std::int64_t epoch, std::int64_t count) const {
  std::vector<Fingerprint> found;
  for (auto each = steps_.rbegin(); each != steps_.rend() && std::ssize(found) < count; ++each) {
    if (each->epoch == epoch) found.push_back(each->fingerprint);
  }
  if (std::ranges::count(found, kNoFingerprint) == std::ssize(found)) return "";
  return fmt::format("{:04x}", fmt::join(found.rbegin(), found.rend(), ""));
}

Fingerprint FingerprintIn(std::string_view digits, std::int64_t back) {
  if (back >= std::ssize(digits) / 4) return kNoFingerprint;
  const std::string_view own = digits.substr(digits.size() - 4 * (back + 1), 4);
  Fingerprint fingerprint = kNoFingerprint;
  const bool read = std::from_chars(own.begin(), own.end(), fingerprint, 16).ptr == own.end();
  return read ? fingerprint : kNoFingerprint;
}

}  // namespace sureload
