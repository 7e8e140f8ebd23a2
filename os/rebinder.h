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
  struct StandIn {
    /// Null leaves the symbol alone.
    void* function = nullptr;
    /// A variable that the linker set to the symbol's address is rewritten if it still holds this.
    void* real = nullptr;
  };
  /// Gives the stand-in for a symbol in a library. The program's name is empty.
  using Choose = std::function<StandIn(std::string_view library, std::string_view symbol)>;

  explicit Rebinder(Choose choose) : choose_(std::move(choose)) {}

  /// Covers the libraries that were loaded since the last call. Cheap if there are none.
  void Refresh();
  /// Rewrites one address in any library's data. With a null `slot`, `what` becomes a failure.
  void Overwrite(void** slot, void* value, std::string_view what);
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
