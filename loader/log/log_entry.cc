#include "loader/log/log_entry.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "codecs/formats/json.h"
#include "loader/log/json_line.h"
#include "loader/log/secrets.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

// Far beyond any real run, and small enough that products of two counts do not overflow.
constexpr std::int64_t kMostRanks = std::numeric_limits<int>::max();
constexpr std::int64_t kMostCount = std::int64_t{1} << 62;

// Takes the top-level values as they go by. Building a tree would take three times as long.
class Collector : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Collector(LogEntry& entry) : entry_(entry) {}

  bool null() override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return ++depth_ > 0; }
  bool start_array(std::size_t /*size*/) override { return ++depth_ > 1; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  bool key(std::string& name) override {
    key_.swap(name);
    entry_.has_also |= At("also");
    return true;
  }

  bool boolean(bool value) override {
    Assign<bool>({{"complete", &LogEntry::complete},
                  {"partial", &LogEntry::partial},
                  {"shuffle", &LogEntry::shuffle},
                  {"drop_last", &LogEntry::drop_last},
                  {"sampler", &LogEntry::sampler}},
                 value);
    return true;
  }

  bool number_unsigned(std::uint64_t value) override {
    if (At("seed")) entry_.seed = value;
    return number_integer(static_cast<std::int64_t>(std::min<std::uint64_t>(value, kMostCount)));
  }

  bool number_integer(std::int64_t value) override {
    if (At("v")) version_ = value;
    if (At("id")) entry_.id = value;
    if (value < 0) return true;
    entry_.counts_reads |= At("verified");
    if (At("step")) entry_.step = value;
    if (At("position")) entry_.position = value;
    Assign<std::int64_t>({{"rank", &LogEntry::rank},
                          {"epoch", &LogEntry::epoch},
                          {"attempt", &LogEntry::attempt},
                          {"class_size", &LogEntry::class_size},
                          {"steps", &LogEntry::steps},
                          {"delivered", &LogEntry::delivered},
                          {"verified", &LogEntry::verified},
                          {"verified_once", &LogEntry::verified_once},
                          {"examined", &LogEntry::examined},
                          {"unverified", &LogEntry::unverified},
                          {"samples", &LogEntry::samples},
                          {"world_size", &LogEntry::world_size},
                          {"batch_size", &LogEntry::batch_size}},
                         value);
    return true;
  }

  bool string(std::string& value) override {
    if (At("path_hex")) return TakeHex(value);
    if (depth_ == 2 && key_ == "uninspected") entry_.uninspected.push_back(value);
    if (depth_ == 2 && key_ == "unopened") entry_.unopened.push_back(value);
    if (depth_ == 2 && key_ == "field_names") entry_.field_names.push_back(value);
    constexpr std::size_t kLongestList = 200;
    if (depth_ == 2 && key_ == "files" && !entry_.files.ends_with("...")) {
      entry_.files += entry_.files.empty() ? "" : ", ";
      entry_.files += entry_.files.size() > kLongestList ? "..." : value;
    }
    Assign<std::string>({{"run", &LogEntry::run},
                         {"event", &LogEntry::event},
                         {"time", &LogEntry::time},
                         {"name", &LogEntry::name},
                         {"field", &LogEntry::field},
                         {"path", &LogEntry::path},
                         {"reason", &LogEntry::reason},
                         {"message", &LogEntry::message},
                         {"error", &LogEntry::error},
                         {"action", &LogEntry::action},
                         {"shard", &LogEntry::shard},
                         {"class", &LogEntry::class_name},
                         {"order", &LogEntry::order},
                         {"host", &LogEntry::host},
                         {"role", &LogEntry::role},
                         {"made_at", &LogEntry::made_at},
                         {"fingerprints", &LogEntry::fingerprints},
                         {"loader", &LogEntry::loader},
                         {"dataset", &LogEntry::dataset}},
                        value);
    return true;
  }

  [[nodiscard]] std::optional<std::int64_t> version() const { return version_; }

 private:
  [[nodiscard]] bool At(std::string_view name) const { return depth_ == 1 && key_ == name; }

  template <typename T>
  void Assign(std::initializer_list<std::pair<std::string_view, T LogEntry::*>> members,
              const T& value) {
    for (const auto& [name, member] : members) {
      if (!At(name)) continue;
      entry_.*member = value;
      return;
    }
  }

  bool TakeHex(std::string_view digits) {
    entry_.path.clear();
    for (; digits.size() >= 2; digits.remove_prefix(2)) {
      unsigned char byte = 0;
      const std::string_view pair = digits.substr(0, 2);
      if (std::from_chars(pair.begin(), pair.end(), byte, 16).ec != std::errc()) return false;
      entry_.path += static_cast<char>(byte);
    }
    return digits.empty();
  }

  LogEntry& entry_;
  std::string key_;
  int depth_ = 0;
  std::optional<std::int64_t> version_;
};

}  // namespace

std::optional<LogEntry> ParseEntry(std::string line) {
  LogEntry entry;
  Collector collector(entry);
  if (NestsTooDeep(line)) return std::nullopt;
  line = RecordWithoutSecrets(std::move(line));
  if (!nlohmann::json::sax_parse(line, &collector) || !collector.version()) return std::nullopt;
  if (collector.version() != kLogVersion)
    throw SpecError(fmt::format("log version {} needs a newer sureload", *collector.version()));
  const auto sane = [](std::int64_t size) { return size >= 1 && size <= kMostRanks; };
  if (entry.run.empty() || entry.event.empty() || entry.time.empty() || !sane(entry.world_size) ||
      !sane(entry.batch_size) || entry.rank > kMostRanks || entry.attempt > kMostRanks)
    return std::nullopt;
  entry.line = std::move(line);
  return entry;
}

std::vector<LogEntry> FurtherFaults(const LogEntry& entry) {
  if (!entry.has_also) return {};
  auto record = nlohmann::json::parse(entry.line);
  const auto others = record["also"];
  for (const char* key : {"also", "path_hex", "shard", "files", "partial"}) record.erase(key);
  std::vector<LogEntry> faults;
  for (const auto& other : others) {
    auto merged = record;
    if (other.is_object()) merged.update(other);
    if (auto fault = ParseEntry(merged.dump())) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace sureload
