#include "loader/samples/discover.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "loader/io/walk.h"
#include "loader/samples/left_out.h"
#include "loader/samples/windows.h"
#include "loader/spec/validate.h"
#include "loader/syntax/pattern.h"
#include "values/text.h"

namespace sureload {
namespace {

// Compares the rows' names, which are their cells joined by '/', without building them.
int CompareRows(const Table& table, std::uint32_t a, std::uint32_t b) {
  for (std::size_t c = 0; c < table.columns.size(); ++c) {
    const std::string_view left = table.columns[c].cells[a];
    const std::string_view right = table.columns[c].cells[b];
    const std::size_t shared = std::min(left.size(), right.size());
    if (const int order = left.substr(0, shared).compare(right.substr(0, shared)); order != 0)
      return order;
    if (left.size() == right.size()) continue;
    const int longer = left.size() > right.size() ? 1 : -1;
    if (c + 1 == table.columns.size()) return longer;
    const auto next = static_cast<unsigned char>(longer > 0 ? left[shared] : right[shared]);
    if (next != '/') return next > '/' ? longer : -longer;
    std::string left_rest(left);
    std::string right_rest(right);
    for (std::size_t d = c + 1; d < table.columns.size(); ++d) {
      (left_rest += '/') += table.columns[d].cells[a];
      (right_rest += '/') += table.columns[d].cells[b];
    }
    const int order = left_rest.compare(right_rest);
    return order != 0 ? order : longer;
  }
  return 0;
}

class Finder {
 public:
  Finder(const Spec& spec, const std::shared_ptr<FileSystem>& file_system, Listing listing)
      : spec_(spec), file_system_(file_system), listing_(listing) {
    std::vector<Pattern> all;
    const std::vector<std::string> offsets = Placeholders(spec).offsets;
    for (const Field& field : spec.fields) {
      for (const std::string& text : PathPatterns(field)) {
        const std::vector<std::string> names = Pattern(text).names();
        if (std::ranges::count(all, text, &Pattern::text) > 0 ||
            std::ranges::find_first_of(names, offsets) != names.end())
          continue;
        for (const std::string& name : all.emplace_back(text).names()) {
          if (table().Find(name) < 0) table().columns.push_back({name});
        }
      }
    }
    if (all.empty())
      FailAt(spec.origin, "fields",
             "without a `samples` table, some field needs a `path` with no offset");
    // The other patterns name files that samples share, such as one calibration for each route.
    std::ranges::copy_if(all, std::back_inserter(patterns_), [&](const Pattern& pattern) {
      return pattern.names().size() == table().columns.size();
    });
    if (patterns_.empty()) {
      FailAt(spec.origin, "fields",
             "no path holds every placeholder, so files cannot be paired into samples; "
             "use the same placeholder names in all paths, or add a `samples` table");
    }
  }

  Discovery Run() {
    for (const Pattern& pattern : patterns_) {
      if (pattern.names().empty() && pattern.text().find('*') != std::string::npos) {
        FailAt(spec_.origin, "fields",
               fmt::format("\"{}\" has a *; write a placeholder such as {{name}} instead",
                           pattern.text()));
      }
    }
    if (table().columns.empty()) {
      table().rows = 1;
      found_.rows = {0};
      return std::move(found_);
    }
    if (listing_.manifest != nullptr) {
      for (Column& column : table().columns)
        column.cells.Reserve(listing_.manifest->size(), listing_.manifest->path_bytes());
      found_.rows.reserve(listing_.manifest->size());
    }
    std::vector<LeftOut> left_out;
    std::vector<Refusal> unmatched;
    for (const Pattern& pattern : patterns_) {
      const std::size_t before = table().rows;
      Collect(pattern, left_out.emplace_back(spec_, pattern));
      if (table().rows == before) unmatched.push_back(left_out.back().DescribeNoMatch());
    }
    // Without a rule that fills them, samples that lack a file stop the run by themselves. And a
    // few may all lack an optional one by chance.
    constexpr std::size_t kLeastSamples = 16;
    if (found_.rows.size() >= kLeastSamples &&
        std::ranges::count(spec_.policy.rules, Action::kFill, &Rule::action) > 0)
      found_.omissions = std::move(unmatched);
    if (found_.rows.empty()) FailEmpty();
    for (LeftOut& each : left_out) {
      each.AddClassFolders(found_.class_folders);
      if (auto omission = each.FindNestedFiles()) found_.omissions.push_back(std::move(*omission));
      if (auto omission = each.FindOtherEndings(table()))
        found_.omissions.push_back(std::move(*omission));
    }
    return std::move(found_);
  }

 private:
  Table& table() { return found_.table; }

  void ForEachPath(const Pattern* pattern, const std::function<void(std::string_view)>& visit,
                   LeftOut* left_out = nullptr) const {
    if (listing_.manifest != nullptr)
      listing_.manifest->ForEach([&](std::string_view path, const ManifestEntry&) { visit(path); });
    std::ranges::for_each(listing_.gone, visit);
    if (!listing_.scan) return;
    int folders = 0;
    Walk(
        file_system_, spec_.root, pattern != nullptr ? pattern->Folder() : "", spec_.io,
        [&](std::string_view folder) {
          const bool enter =
              (pattern != nullptr ? pattern->MayMatchBelow(folder) : ++folders < 200) ||
              (left_out != nullptr && left_out->LooksInto(folder));
          if (left_out != nullptr) left_out->SeeFolder(folder, enter);
          return enter;
        },
        [&](std::string_view path) {
          if (listing_.manifest == nullptr || !listing_.manifest->Find(path)) visit(path);
        });
  }

  // Adds the pattern's matches to the sorted rows. Paths come sorted, so rows mostly do too.
  void Collect(const Pattern& pattern, LeftOut& left_out) {
    std::vector<int> columns;
    for (const std::string& name : pattern.names()) columns.push_back(table().Find(name));
    std::vector<std::uint32_t>& rows = found_.rows;
    const auto known = std::ssize(rows);
    std::vector<std::string_view> values;
    const std::string_view ending =
        std::string_view(pattern.text()).substr(pattern.text().rfind('}') + 1);
    std::unordered_map<std::string, std::string> spellings;
    // "{n}.png" matches "7_mask.png" too, but that is "{n}_mask.png"'s file, and no sample itself.
    std::vector<Pattern> rivals;
    std::ranges::copy_if(patterns_, std::back_inserter(rivals), [&](const Pattern& other) {
      return other.literal_size() > pattern.literal_size();
    });
    std::vector<std::string_view> rival_values;
    const auto take = [&](std::string_view path) {
      const auto claims = [&](const Pattern& rival) { return rival.Match(path, rival_values); };
      if (!pattern.Match(path, values)) {
        if (std::ranges::none_of(patterns_, claims)) left_out.SeeUnmatched(path);
        return;
      }
      if (std::ranges::any_of(rivals, claims)) return;
      if (!path.ends_with(ending)) spellings.emplace(pattern.Expand(values), path);
      if (table().rows == std::numeric_limits<std::uint32_t>::max())
        FailAt(spec_.origin, "fields", "the paths match over 4 billion files");
      for (std::size_t i = 0; i < values.size(); ++i)
        table().columns[columns[i]].cells.Add(values[i]);
      rows.push_back(static_cast<std::uint32_t>(table().rows++));
      found_.added +=
          listing_.scan && listing_.manifest != nullptr && !listing_.manifest->Find(path) ? 1 : 0;
    };
    ForEachPath(&pattern, take, &left_out);
    if (!spellings.empty()) KeepSpellings(pattern, spellings);
    const auto less = [&](std::uint32_t a, std::uint32_t b) {
      return CompareRows(table(), a, b) < 0;
    };
    if (!std::is_sorted(rows.begin() + known, rows.end(), less))
      std::stable_sort(rows.begin() + known, rows.end(), less);
    std::inplace_merge(rows.begin(), rows.begin() + known, rows.end(), less);
    rows.erase(std::unique(rows.begin(), rows.end(), std::not_fn(less)), rows.end());
  }

  // Where a file exists in both spellings, the pattern's own is meant.
  void KeepSpellings(const Pattern& pattern,
                     std::unordered_map<std::string, std::string>& spellings) {
    ForEachPath(&pattern, [&](std::string_view path) { spellings.erase(std::string(path)); });
    found_.spellings.merge(spellings);
  }

  [[noreturn]] void FailEmpty() const {
    const std::string& wanted = patterns_[0].text();
    const auto wanted_parts = Split(wanted, '/');
    std::multimap<int, std::string, std::greater<>> nearest;
    ForEachPath(nullptr, [&](std::string_view path) {
      const auto parts = Split(path, '/');
      int score = parts.size() == wanted_parts.size() ? 2 : 0;
      score += Lower(path).ends_with(Lower(wanted.substr(wanted.find_last_of(".}")))) ? 3 : 0;
      for (const std::string_view part : parts)
        score += 2 * static_cast<int>(std::ranges::count(wanted_parts, Lower(part), Lower));
      nearest.emplace(score, path);
      if (nearest.size() > 3) nearest.erase(std::prev(nearest.end()));
    });
    std::string message = fmt::format("no samples: nothing in {} matches \"{}\"",
                                      listing_.scan ? spec_.root : spec_.manifest, wanted);
    message += nearest.empty() ? ", as it holds no files" : "; the nearest files are";
    for (const auto& [score, path] : nearest) message += "\n  " + path;
    if (!nearest.empty())
      message += "\n{name} matches within one folder or file name, and {name**} across folders";
    if (!listing_.scan) message += "\nif the files are new, run `sureload index` again";
    FailAt(spec_.origin, "fields", message);
  }

  const Spec& spec_;
  const std::shared_ptr<FileSystem>& file_system_;
  Listing listing_;
  std::vector<Pattern> patterns_;
  Discovery found_;
};

}  // namespace

Discovery Discover(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                   Listing listing) {
  return Finder(spec, file_system, listing).Run();
}

}  // namespace sureload
