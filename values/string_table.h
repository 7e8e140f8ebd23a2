#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "values/flat.h"

namespace sureload {

/// Many strings in two flat arrays: eight bytes of overhead each, and no pointers for a forked
/// worker to dirty.
class StringTable {
 public:
  void Add(std::string_view text) {
    text_.edit().insert(text_.edit().end(), text.begin(), text.end());
    ends_.edit().push_back(text_.size());
  }
  /// Reserved pages cost nothing until they are used, unlike the copy that growing makes.
  void Reserve(std::size_t count, std::size_t bytes) {
    ends_.edit().reserve(count);
    text_.edit().reserve(bytes);
  }

  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  [[nodiscard]] std::string_view operator[](std::size_t index) const {
    const std::uint64_t start = index == 0 ? 0 : ends_[index - 1];
    return {text_.data() + start, ends_[index] - start};
  }
  void Transfer(auto& snapshot) { snapshot(text_, ends_); }

 private:
  Flat<char> text_;
  Flat<std::uint64_t> ends_;
};

}  // namespace sureload
