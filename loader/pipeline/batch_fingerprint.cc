#include "loader/pipeline/batch_fingerprint.h"

#include <cstring>
#include <vector>

#include "values/hash.h"
#include "values/random.h"

namespace sureload {
namespace {

std::uint64_t HashOfSpots(std::span<const std::byte> bytes, std::size_t samples) {
  constexpr std::size_t kSpotsInASample = 16;
  constexpr std::size_t kLeastGap = 256;
  const std::size_t gap = bytes.size() / (kSpotsInASample * samples);
  if (gap < kLeastGap) return Hash(bytes);
  std::vector<std::uint64_t> spots(kSpotsInASample * samples);
  // Spots at even distances could all lie in one column of an image, such as its padding.
  for (std::size_t i = 0; i < spots.size(); ++i)
    std::memcpy(&spots[i], &bytes[i * gap + Mix(i + 1) % (gap - 8)], 8);
  return Hash(std::as_bytes(std::span(spots)));
}

}  // namespace

Fingerprint FingerprintOf(const Batch& batch, std::span<const SampleExtent> extents, bool whole) {
  std::uint64_t hash = Hash(std::as_bytes(extents));
  for (const Batch::Entry& entry : batch.entries) {
    const std::size_t samples = entry.is_list ? 1 : batch.ids.size();
    for (const Array& array : entry.is_list ? std::span(entry.list) : std::span(&entry.array, 1)) {
      // A long double has bytes that hold nothing, and may differ.
      if (array.dtype() == DType::kLongDouble) continue;
      hash = Mix(hash) + (whole ? Hash(array.bytes()) : HashOfSpots(array.bytes(), samples));
    }
  }
  return ToFingerprint(hash);
}

}  // namespace sureload
