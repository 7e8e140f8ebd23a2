#include "loader/watch/concurrent_samples.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "os/fork.h"

namespace sureload {

struct ConcurrentSamples::Samples {
  std::atomic<std::int64_t> present = 0;
  std::atomic<std::uint64_t> arrivals = 0;
  std::atomic<std::uint64_t> disturbances = 0;
  std::mutex mutex;
  Finding last_disturbance;
};

// Never destroyed: threads may be loading while the process exits.
ConcurrentSamples::Samples& ConcurrentSamples::OfTheProcess() {
  static auto& samples = *new PerProcess<Samples>;
  return samples.Get();
}

ConcurrentSamples::ConcurrentSamples(bool is_sample) : all_(is_sample ? &OfTheProcess() : nullptr) {
  if (all_ == nullptr) return;
  disturbances_before_ = all_->disturbances;
  arrival_ = ++all_->arrivals;
  found_others_ = all_->present++ > 0;
}

void ConcurrentSamples::Disturb(Finding finding) {
  Samples& all = OfTheProcess();
  const std::scoped_lock lock(all.mutex);
  all.last_disturbance = std::move(finding);
  ++all.disturbances;
}

bool ConcurrentSamples::disturbed() const {
  return all_ != nullptr && all_->disturbances != disturbances_before_;
}

std::optional<Finding> ConcurrentSamples::Disturbance() const {
  if (!disturbed()) return std::nullopt;
  const std::scoped_lock lock(all_->mutex);
  return all_->last_disturbance;
}

bool ConcurrentSamples::Leave() {
  Samples* const all = std::exchange(all_, nullptr);
  if (all == nullptr) return false;
  const bool others_stay = --all->present > 0;
  return found_others_ || others_stay || all->arrivals != arrival_;
}

}  // namespace sureload
