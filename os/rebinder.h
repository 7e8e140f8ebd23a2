#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace sureload {

/// Points the loaded libraries' calls of some functions elsewhere, by rewriting their relocation
/// tables. Our own library and the C library keep theirs. Use it from one thread at a time.
class Rebinder {
 public:
  /// Gives the stand-in for a symbol in a library, or null. The program's name is empty.
  using Choose = std::function<void*(std::string_view library, std::string_view symbol)>;

  explicit Rebinder(Choose choose) : choose_(std::move(choose)) {}

  /// Covers the libraries that were loaded since the last call. Cheap if there are none.
  void Refresh();
  /// The libraries whose tables could not be written, each with the cause.
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  Choose choose_;
  // How many libraries had been loaded and unloaded at the last call.
  std::uint64_t loads_ = 0;
  std::uint64_t unloads_ = 0;
  // By the address of their program headers.
  std::set<const void*> covered_;
  std::vector<std::string> failures_;
};

}  // namespace sureload
