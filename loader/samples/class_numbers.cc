#include "loader/samples/class_numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "os/fork.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {
namespace {

using ClassNames = std::vector<std::string>;

struct Overlap {
  std::size_t shared = 0;
  bool agrees = true;
  // Otherwise, the numbers that one name has in each.
  std::pair<std::size_t, std::size_t> differing;
  bool spelt_alike = true;
};

Overlap FindOverlap(const ClassNames& own, const ClassNames& other) {
  std::map<std::string, std::size_t> numbers;
  for (std::size_t number = 0; number < other.size(); ++number)
    numbers.emplace(other[number], number);
  // A name that is just the same goes first.
  for (std::size_t number = 0; number < other.size(); ++number)
    numbers.emplace(LooseClassName(other[number]), number);
  Overlap overlap;
  for (std::size_t number = 0; number < own.size(); ++number) {
    auto found = numbers.find(own[number]);
    if (found == numbers.end()) found = numbers.find(LooseClassName(own[number]));
    if (found == numbers.end()) continue;
    overlap.spelt_alike &= other[found->second] == own[number];
    ++overlap.shared;
    if (found->second != number && std::exchange(overlap.agrees, false))
      overlap.differing = {number, found->second};
  }
  return overlap;
}

// A field is compared with the earlier loader's that is most like it. Two that have only a stray
// name in common, such as "other", are of different tasks.
std::optional<NumberingClash> FindClash(const ClassNames& own, const Numbering& earlier) {
  const ClassNames* twin = nullptr;
  Overlap best;
  for (const ClassNames& other : earlier.fields) {
    const Overlap overlap = FindOverlap(own, other);
    if (std::pair(overlap.shared, overlap.agrees) <= std::pair(best.shared, best.agrees)) continue;
    best = overlap;
    twin = &other;
  }
  if (twin == nullptr || best.agrees || 2 * best.shared < std::min(own.size(), twin->size()))
    return std::nullopt;
  NumberingClash clash{.description = fmt::format(
                           "the class \"{}\" has the number {} here, but {} in the loader of {}",
                           PrintableLine(own[best.differing.first]), best.differing.first,
                           best.differing.second, PrintableLine(earlier.source))};
  if (!best.spelt_alike) return clash;
  clash.both = *twin;
  const std::set<std::string_view> known(twin->begin(), twin->end());
  std::ranges::copy_if(own, std::back_inserter(clash.both),
                       [&](const std::string& name) { return !known.contains(name); });
  return clash;
}

}  // namespace

std::string LooseClassName(std::string_view name) {
  name = Trim(name);
  // A data frame turns a column of whole numbers into floats as soon as one is blank.
  if (name.ends_with(".0") && ParseInteger(name.substr(0, name.size() - 2))) name.remove_suffix(2);
  return Folded(name);
}

std::optional<NumberingClash> RegisterNumbering(Numbering numbering) {
  // A sweep that runs its trials in one process gives each a working directory of its own.
  static auto& by_folder = *new std::map<std::filesystem::path, std::vector<Numbering>>;
  std::error_code deleted;
  const std::filesystem::path folder = std::filesystem::current_path(deleted);
  const std::scoped_lock lock(ForkLocks::Get().library_state);
  std::vector<Numbering>& known = by_folder[folder];
  std::erase_if(known, [&](const Numbering& earlier) {
    return earlier.source == numbering.source && earlier.fingerprint == numbering.fingerprint;
  });
  for (const Numbering& earlier : known) {
    for (std::size_t field = 0; field < numbering.fields.size(); ++field) {
      auto clash = earlier.chosen && numbering.chosen ? std::nullopt
                                                      : FindClash(numbering.fields[field], earlier);
      if (!clash) continue;
      clash->field = field;
      return clash;
    }
  }
  known.push_back(std::move(numbering));
  return std::nullopt;
}

}  // namespace sureload
