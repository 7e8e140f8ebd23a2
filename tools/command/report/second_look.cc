#include "tools/command/report/second_look.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>

#include "codecs/decode.h"
#include "codecs/examine.h"
#include "loader/log/json_line.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "tools/command/report/logged_data.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::chrono::seconds kLongestGlance(10);

bool IsOfTheBytes(const Fault& fault) {
  return ListsWord("empty wrong_format truncated corrupt", Name(fault.reason));
}

// For a file that cannot be read now, or that differs from the manifest.
Present JudgeFailure(const FileSummary& file, Reason now, bool has_root) {
  // Without a root, a file that seems to have gone may only be relative to another folder.
  const bool gone = now == Reason::kMissing && has_root;
  // Any other new failure may be this machine's, or this user's.
  return gone || now == Reason::kChecksum || Name(now) == file.reason ? Present::kDamaged
                                                                      : Present::kNotSeen;
}

// A spec's field says how the file should decode. A codec's own verdict on the file tells damage
// from a field that asks for the wrong thing.
Present JudgeForField(const FileRead& read, const Field& field, const Limits& limits,
                      const Examination& examination) {
  const Result<Array> decoded = Decode(read.bytes.value(), read.path, field, limits);
  if (decoded.ok()) return Present::kSound;
  if (!IsOfTheBytes(decoded.fault())) return Present::kUnfit;
  return examination.known && !examination.fault ? Present::kUnfit : Present::kDamaged;
}

Present JudgeNow(const FileSummary& file, LoggedData& data) {
  const FileRead read = data.Read(file.path);
  if (read.fault) return JudgeFailure(file, read.fault->reason, !data.spec().root.empty());
  const Examination examination =
      read.bytes ? ExamineSuspect(*read.bytes, read.path) : read.structure;
  if (file.reason == Name(Reason::kChecksum) && !read.expected && !examination.fault)
    return Present::kNotSeen;
  const bool by_library = ListsWord("exception crash", file.reason);
  if (const Field* field = data.FieldNamed(file.field);
      field != nullptr && read.bytes && !by_library)
    return JudgeForField(read, *field, data.spec().limits, examination);
  if (examination.fault)
    return IsOfTheBytes(*examination.fault) ? Present::kDamaged : Present::kUnfit;
  if (ListsWord("missing unreadable timeout checksum", file.reason)) return Present::kSound;
  // A Dataset's own library may have found what our codecs cannot see. That stands for as long as
  // the file is the same.
  const bool seen_through = examination.known && !file.partial && !by_library;
  const bool rewritten = read.modified && Timestamp(*read.modified) > file.time;
  return seen_through || rewritten ? Present::kSound : Present::kDamaged;
}

class SecondLook {
 public:
  SecondLook(const Summary& summary, bool thorough) : summary_(summary), thorough_(thorough) {}

  Present At(const FileSummary& file) {
    Present present = Present::kNotSeen;
    try {
      if (LoggedData* data = DataOf(file)) present = JudgeNow(file, *data);
    } catch (const Error& error) {
      // A log is often read far from its data.
      why_ = error.what();
      sources_[file.run].reset();
    }
    unseen_ += present == Present::kNotSeen ? 1 : 0;
    return present;
  }

  [[nodiscard]] std::string DescribeUnseen() const {
    if (unseen_ == 0) return "";
    return fmt::format("could not look at {} again, and went by the log: {}",
                       Count(unseen_, "file"), why_);
  }

 private:
  LoggedData* DataOf(const FileSummary& file) {
    const RunSummary& run = summary_.runs[file.run];
    // To find a member with no offsets would download every shard.
    const bool costly = IsRemote(run.root) && !file.shard.empty() && run.manifest.empty();
    if (!thorough_ && (costly || std::chrono::steady_clock::now() - began_ > kLongestGlance)) {
      why_ = "that would take long; --exclude-list looks at all";
      return nullptr;
    }
    if (run.root.empty() && run.start.loader != "torch") return nullptr;
    const auto [source, added] = sources_.try_emplace(file.run);
    if (added) source->second = std::make_unique<LoggedData>(run.start, run.manifest);
    return source->second.get();
  }

  const Summary& summary_;
  bool thorough_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  // By run. Null for one whose data is out of reach.
  std::map<std::size_t, std::unique_ptr<LoggedData>> sources_;
  std::int64_t unseen_ = 0;
  std::string why_ = "the data or its manifest is out of reach from this folder";
};

}  // namespace

std::string LookAgain(Summary& summary, bool thorough) {
  SecondLook look(summary, thorough);
  summary.Revise([&look](const FileSummary& file) { return look.At(file); });
  return look.DescribeUnseen();
}

}  // namespace sureload
