#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sureload/batch.h"
#include "sureload/export.h"
#include "sureload/file_system.h"
#include "sureload/progress.h"
#include "sureload/record.h"
#include "sureload/spec.h"

namespace sureload {

enum class Severity : std::uint8_t { kInfo, kWarning };

struct S3Keys {
  std::string access_key;
  std::string secret_key;
  /// Empty for keys that do not expire.
  std::string session_token;
};

struct LoaderOptions {
  /// Per rank.
  int batch_size = 1;
  bool shuffle = false;
  std::uint64_t seed = 0;
  bool drop_last = false;
  /// Decode threads; 0 means this process's share of the CPUs that it may use.
  int threads = 0;
  int rank = 0;
  int world_size = 1;
  /// The log's folder; empty for no log file.
  std::string log = "sureload-logs";
  /// The run's name in the log; empty to have one made.
  std::string run;
  /// Where the data is; if null, what the spec's root names.
  std::shared_ptr<FileSystem> file_system;
  /// Takes the place of the keys in AWS's variables and files. It is called at the start, about
  /// once a minute, and with true when S3 has refused the last keys; on any thread, but on one at a
  /// time. It may still be running when the loader has ended. An exception stops the run.
  std::function<S3Keys(bool refused)> s3_keys;
  /// Both are called on the thread that uses the loader. Records come before their batch does.
  /// Messages go to stderr if `on_message` is empty.
  std::function<void(const Record&)> on_record;
  std::function<void(Severity, const std::string&)> on_message;
};

class Engine;

/// Delivers checked batches in order. Use it from one thread at a time, and not across fork().
class SURELOAD_API Loader {
 public:
  /// The remaining batches of an epoch, for a range-based for loop.
  class Batches {
   public:
    class Iterator {
     public:
      explicit Iterator(Loader* loader) : loader_(loader), batch_(loader->Next()) {}
      const Batch& operator*() const { return batch_.value(); }
      Iterator& operator++() {
        batch_.reset();
        batch_ = loader_->Next();
        return *this;
      }
      bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

     private:
      Loader* loader_;
      std::optional<Batch> batch_;
    };

    explicit Batches(Loader* loader) : loader_(loader) {}
    [[nodiscard]] Iterator begin() const { return Iterator(loader_); }
    [[nodiscard]] static std::default_sentinel_t end() { return {}; }

   private:
    Loader* loader_;
  };

  /// Finds the samples; reading starts with the first batch asked for. Throws SpecError.
  explicit Loader(Spec spec, LoaderOptions options = {});
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  /// Returns even while a read hangs.
  ~Loader();

  /// Moves to the start of `epoch`, or keeps the position if the loader is already within it. Just
  /// after a state of that epoch's very end was restored, it has no batches left.
  Batches Epoch(std::int64_t epoch);
  /// The next batch, or nothing, once, at the end of an epoch; the next epoch follows. Throws
  /// PolicyError or OutageError at the step concerned, after all earlier ones were delivered.
  std::optional<Batch> Next();

  /// The position after the last delivered batch.
  [[nodiscard]] State Save() const;
  /// Continues from `state`, with its seed. Throws SpecError if it is of another dataset.
  void Restore(const State& state);

  /// Steps in an epoch; the same on every rank.
  [[nodiscard]] std::int64_t steps() const;
  [[nodiscard]] std::int64_t samples() const;
  [[nodiscard]] std::string SampleName(std::int64_t id) const;
  /// For each `class` field, its names by index.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> classes() const;
  [[nodiscard]] Stats stats() const;

 private:
  std::unique_ptr<Engine> engine_;
};

}  // namespace sureload
