#pragma once

#include <cassert>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace sureload {

/// An array of plain values that is built in this process, and may then lie in memory that others
/// share.
template <typename T>
class Flat {
 public:
  Flat() = default;
  explicit Flat(std::vector<T> values) : own_(std::move(values)) {}

  /// Only until View is called.
  std::vector<T>& edit() {
    assert(!owner_);
    return own_;
  }
  /// Gives up its own values for those in `owner`.
  void View(std::span<const T> values, std::shared_ptr<const void> owner) {
    own_ = std::vector<T>();
    view_ = values;
    owner_ = std::move(owner);
  }

  [[nodiscard]] const T* data() const { return owner_ ? view_.data() : own_.data(); }
  [[nodiscard]] std::size_t size() const { return owner_ ? view_.size() : own_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size(); }
  [[nodiscard]] const T& back() const { return data()[size() - 1]; }
  const T& operator[](std::size_t index) const { return data()[index]; }

 private:
  std::vector<T> own_;
  std::span<const T> view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace sureload
