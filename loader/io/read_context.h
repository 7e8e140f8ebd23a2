#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <utility>

namespace sureload {

/// Lets a FileSystem speak to those who wait for its call, through the layers between. It holds for
/// the thread that makes it, for as long as it lives. Contexts may nest.
class ReadContext {
 public:
  /// `renew` restarts the call's deadline, and says whether anybody still waits for it.
  explicit ReadContext(std::function<bool()> renew)
      : renew_(std::move(renew)), outer_(std::exchange(Innermost(), this)) {}
  ReadContext(const ReadContext&) = delete;
  ReadContext& operator=(const ReadContext&) = delete;
  ~ReadContext() { Innermost() = outer_; }

  /// The call is getting on, or waits for a bounded time. Returns false if it may as well end.
  static bool NoteProgress() {
    bool wanted = true;
    for (ReadContext* context = Innermost(); context != nullptr; context = context->outer_)
      wanted &= context->renew_();
    return wanted;
  }
  /// Something failed, and the call tries it again by itself.
  static void NoteTrouble(const std::string& trouble) {
    if (Innermost() != nullptr && Innermost()->trouble_.empty()) Innermost()->trouble_ = trouble;
  }
  /// The file comes from the file cache.
  static void NoteCopy() {
    if (Innermost() != nullptr) Innermost()->from_copy_ = true;
  }
  /// How often a call that waits should note progress.
  static constexpr std::chrono::milliseconds kBeat{25};

  /// The first, or none.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  [[nodiscard]] bool from_copy() const { return from_copy_; }

 private:
  static ReadContext*& Innermost() {
    thread_local ReadContext* context = nullptr;
    return context;
  }

  std::function<bool()> renew_;
  ReadContext* outer_;
  std::string trouble_;
  bool from_copy_ = false;
};

}  // namespace sureload
