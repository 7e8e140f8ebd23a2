#include "loader/pipeline/mapping.h"

namespace sureload {

void MapQueue::Push(MapTask task, bool urgent) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.insert(urgent ? tasks_.begin() : tasks_.end(), std::move(task));
  }
  changed_.notify_one();
}

std::optional<MapTask> MapQueue::Take(std::int64_t shift) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return shift != shift_ || !tasks_.empty(); });
    if (shift != shift_) return std::nullopt;
    MapTask task = std::move(tasks_.front());
    tasks_.pop_front();
    if (!task.wanted.expired()) return task;
  }
}

std::int64_t MapQueue::EndShift() {
  const std::scoped_lock lock(mutex_);
  tasks_.clear();
  changed_.notify_all();
  return ++shift_;
}

}  // namespace sureload
