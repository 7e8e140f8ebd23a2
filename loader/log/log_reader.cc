#include "loader/log/log_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <queue>
#include <string_view>

#include "os/descriptor.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kChunk = 32768;
constexpr std::size_t kLongestLine = std::size_t{256} << 20;

}  // namespace

bool LogCursor::Refill() {
  buffer_.erase(0, std::exchange(used_, 0));
  if (buffer_.size() > kLongestLine)
    throw SpecError(fmt::format("{}:{}: this is not a sureload record", path_, lines_ + 1));
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + std::max(kChunk, kept));
  const Descriptor file = Descriptor::Open(path_, O_RDONLY | O_NONBLOCK);
  const std::int64_t count =
      file.valid() ? file.ReadAt(offset_, std::span(buffer_).subspan(kept)) : -1;
  if (count < 0)
    throw SpecError(
        fmt::format("{}: cannot read the log: {}", path_, std::generic_category().message(errno)));
  buffer_.resize(kept + count);
  offset_ += count;
  return count > 0;
}

std::optional<LogEntry> LogCursor::Parse(std::size_t end) {
  try {
    return ParseEntry(buffer_.substr(used_, end - used_));
  } catch (const SpecError& error) {
    throw SpecError(fmt::format("{}:{}: {}", path_, lines_ + 1, error.what()));
  }
}

std::optional<LogEntry> LogCursor::Next() {
  while (true) {
    const std::size_t newline = buffer_.find('\n', used_);
    if (newline == std::string::npos && Refill()) continue;
    const bool whole = newline != std::string::npos;
    const std::size_t end = whole ? newline : buffer_.size();
    const bool blank = Trim(std::string_view(buffer_).substr(used_, end - used_)).empty();
    auto entry = blank ? std::nullopt : Parse(end);
    if (!entry && !whole) return std::nullopt;
    if (!entry && !blank)
      throw SpecError(fmt::format("{}:{}: this is not a sureload record", path_, lines_ + 1));
    used_ = end + (whole ? 1 : 0);
    lines_ += whole ? 1 : 0;
    if (entry) return entry;
  }
}

std::vector<std::string> ListLogFiles(const std::string& log) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::exists(log, error)) throw SpecError(fmt::format("{}: there is no such log", log));
  if (!fs::is_directory(log)) return {log};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(log, error)) {
    if (entry.path().extension() == ".jsonl" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  if (error) throw SpecError(fmt::format("{}: cannot read the log: {}", log, error.message()));
  std::ranges::sort(files);
  return files;
}

bool LogReader::Writer::Advance() {
  next = cursor.Next();
  if (!next) return false;
  if (!start) start = next;
  // A record of no step stays where the one before it was.
  if (next->position) place = {next->epoch, *next->position};
  return true;
}

void LogReader::Merge(const std::vector<Writer*>& writers, const Visitor& visit) {
  const auto later = [&](std::size_t a, std::size_t b) {
    return std::pair(writers[a]->place, a) > std::pair(writers[b]->place, b);
  };
  std::priority_queue<std::size_t, std::vector<std::size_t>, decltype(later)> queue(later);
  for (std::size_t i = 0; i < writers.size(); ++i) queue.push(i);
  std::pair<std::int64_t, std::int64_t> place = {-1, -1};
  // Who wrote each of the faults at that place first.
  std::map<std::string, std::size_t> first;
  while (!queue.empty()) {
    const std::size_t index = queue.top();
    queue.pop();
    Writer& writer = *writers[index];
    const LogEntry& entry = writer.next.value();
    if (std::exchange(place, writer.place) != writer.place) first.clear();
    const bool repeat = entry.step && writers.size() > 1 &&
                        first.emplace(fmt::format("{} {} {} {} {} {}", entry.event, entry.attempt,
                                                  entry.id, entry.reason, entry.field, entry.path),
                                      index)
                                .first->second != index;
    if (!repeat) visit(entry, writer.start.value());
    if (writer.Advance()) queue.push(index);
  }
}

void LogReader::Read(const Visitor& visit) {
  for (const std::string& path : ListLogFiles(log_))
    writers_.try_emplace(path, Writer{LogCursor(path)});
  std::vector<Writer*> ready;
  for (auto& [path, writer] : writers_) {
    if (writer.Advance()) ready.push_back(&writer);
  }
  std::ranges::stable_sort(ready, {}, [](const Writer* writer) { return writer->start->time; });
  while (!ready.empty()) {
    const std::string run = ready[0]->start->run;
    const auto others = std::ranges::stable_partition(
        ready, [&](const Writer* writer) { return writer->start->run == run; });
    Merge({ready.begin(), others.begin()}, visit);
    ready.erase(ready.begin(), others.begin());
  }
}

std::vector<std::string> LogReader::TornFiles() const {
  std::vector<std::string> notes;
  for (const auto& [path, writer] : writers_) {
    if (writer.cursor.torn()) notes.push_back(path + ": the last line is torn, as after a crash");
  }
  return notes;
}

}  // namespace sureload
