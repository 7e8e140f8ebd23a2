#include "loader/samples/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "codecs/formats/json.h"
#include "codecs/formats/json_tree.h"
#include "loader/log/json_line.h"
#include "loader/samples/class_numbers.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

std::vector<std::string> PatternsOf(const Field& field) {
  if (!field.value.empty()) return {field.value};
  return field.class_of.empty() ? PathPatterns(field) : std::vector{field.class_of};
}

// A data frame writes a blank as NaN. That may be a value, but is no name.
bool IsBlank(Cell cell) {
  if (cell.kind == CellKind::kArray) {
    const Result<Array> number = Convert(UnpackArray(cell.text), DType::kFloat64);
    return number.ok() && number.value().shape().empty() &&
           std::isnan(number.value().values<double>()[0]);
  }
  return cell.kind == CellKind::kAbsent || (cell.kind == CellKind::kJson && cell.text == "NaN") ||
         (cell.kind == CellKind::kText && Trim(cell.text).empty());
}

// Text, bool, or int64 for any numbers.
DType KindOfCell(const std::string& json) {
  if (ParseNumber(json)) return DType::kInt64;
  const Result<Array> value = DecodeJson(json, "", std::nullopt);
  if (!value.ok()) return value.fault().reason == Reason::kAmbiguous ? DType::kInt64 : DType::kText;
  return value.value().dtype() == DType::kFloat64 ? DType::kInt64 : value.value().dtype();
}

// The items of a cell that holds a JSON list.
std::optional<std::vector<std::string>> ListItems(Cell cell) {
  if (cell.kind == CellKind::kText || !cell.text.starts_with('[')) return std::nullopt;
  const auto list = ParseJson(cell.text);
  if (!list.ok()) return std::nullopt;
  std::vector<std::string> items;
  for (const auto& item : list.value())
    items.push_back(item.is_string() ? item.get<std::string>() : DumpJson(item));
  return items;
}

}  // namespace

std::vector<std::string> Source::Placeholders(const Field& field) {
  std::vector<std::string> names;
  for (const std::string& text : PatternsOf(field))
    std::ranges::copy(Pattern(text).names(), std::back_inserter(names));
  return names;
}

Source::Source(const Spec& spec, const Field& field, const Table& table, const std::string& key)
    : field_(&field), table_(&table), dtype_(field.dtype) {
  for (const std::string& text : PatternsOf(field)) {
    Bound& bound = patterns_.emplace_back(Bound{Pattern(text), {}});
    for (const std::string& name : bound.pattern.names()) {
      bound.columns.push_back(table.Find(name));
      if (bound.columns.back() >= 0) continue;
      std::vector<std::string_view> names;
      for (const Column& column : table.columns) names.push_back(column.name);
      FailAt(spec.origin, key.empty() ? "fields." + field.name : key,
             fmt::format("{{{}}} is in no path and no table; {}", name, Suggest(name, names)));
    }
  }
}

Source::Source(const Spec& spec, const Field& field, const Table& table,
               std::span<const std::uint32_t> rows, const std::string& key)
    : Source(spec, field, table, key) {
  if (!field.class_of.empty()) LearnClasses(rows);
  if (field.value.empty() || (dtype_ && IsText(*dtype_))) return;
  // A log must give the values that its run had, and one without `listing` read "3,10" as a number
  // and "1 200" as text.
  const bool current = !spec.origin.logged || spec.origin.lines.contains("listing");
  const bool exact = !dtype_ && current;
  if (patterns_[0].pattern.bare() && !table.lines.empty()) {
    if (exact && NumberStyle::HoldsLists(table, patterns_[0].columns[0])) {
      dtype_ = DType::kText;
      return;
    }
    style_ = NumberStyle::Of(table, patterns_[0].columns[0]);
    if (exact && table.commas) style_ = {.stray_commas = false};
    style_.spaced_thousands =
        current && NumberStyle::SpacesThousands(table, patterns_[0].columns[0]);
  }
  if (!dtype_) LearnType(rows, exact);
}

void Source::Transfer(Snapshot& snapshot) {
  snapshot(classes_, dtype_, style_);
  NumberClasses();
}

void Source::NumberClasses() {
  for (std::size_t id = 0; id < classes_.size(); ++id)
    class_ids_[classes_[id]] = static_cast<std::int64_t>(id);
}

void Source::LearnClasses(std::span<const std::uint32_t> rows) {
  classes_ = field_->classes;
  if (classes_.empty()) {
    const Bound& bound = patterns_[0];
    const Column& column = table_->columns[bound.columns[0]];
    std::string_view last;
    for (const std::uint32_t row : rows) {
      // Millions of rows come in runs of one class.
      if (bound.columns.size() == 1 && std::exchange(last, column.cells[row]) == column.cells[row])
        continue;
      if (const auto name = ExpandOne(row); name.ok()) class_ids_.try_emplace(name.value());
    }
    for (const auto& [name, id] : class_ids_) classes_.push_back(name);
  }
  NumberClasses();
}

void Source::AddClasses(const std::set<std::string>& names) {
  if (!field_->classes.empty()) return;
  for (const std::string& name : names) class_ids_.try_emplace(name);
  classes_.clear();
  for (const auto& [name, id] : class_ids_) classes_.push_back(name);
  NumberClasses();
}

std::optional<Refusal> Source::FindTwinClasses() const {
  std::map<std::string, std::string_view> folded;
  for (const std::string& name :
       field_->classes.empty() ? std::span(classes_) : std::span<const std::string>()) {
    const auto [twin, added] = folded.emplace(LooseClassName(name), name);
    if (added) continue;
    return Refusal{
        "fields." + field_->name,
        fmt::format(
            "the classes \"{}\" and \"{}\" differ only in case, spaces or the way they are "
            "written; give them one name or, if they are two classes, give the field `classes: {}`",
            PrintableLine(twin->second), PrintableLine(name), JsonLine(classes_))};
  }
  return std::nullopt;
}

std::vector<std::int64_t> Source::CountClasses(std::span<const std::uint32_t> rows) const {
  std::vector<std::int64_t> sizes(classes_.size());
  auto found = class_ids_.end();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto differs = [&](int column) {
      return table_->columns[column].cells[rows[i]] != table_->columns[column].cells[rows[i - 1]];
    };
    if (i == 0 || std::ranges::any_of(patterns_[0].columns, differs)) {
      const auto name = ExpandOne(rows[i]);
      found = name.ok() ? class_ids_.find(name.value()) : class_ids_.end();
    }
    if (found != class_ids_.end()) ++sizes[found->second];
  }
  return sizes;
}

// The majority decides between numbers and text, so that one "n/a" is one bad sample.
void Source::LearnType(std::span<const std::uint32_t> rows, bool exact) {
  if (!patterns_[0].pattern.bare()) {
    dtype_ = DType::kText;
    return;
  }
  std::map<DType, std::size_t> votes;
  bool fractions = false;
  // Whole numbers beyond int64, such as hashes, and beyond uint64.
  bool unsigned_only = false;
  bool too_long = false;
  bool negative = false;
  for (const std::uint32_t row : rows) {
    const Cell cell = table_->columns[patterns_[0].columns[0]][row];
    if (cell.kind == CellKind::kArray) return;
    if (cell.kind == CellKind::kAbsent) continue;
    const std::string json = AsJson(cell);
    const DType dtype = cell.kind == CellKind::kText ? DType::kText : KindOfCell(json);
    ++votes[dtype];
    negative |= json.starts_with('-');
    if (const std::string_view digits =
            std::string_view(json).substr(json.starts_with('-') ? 1 : 0);
        dtype == DType::kInt64 && AllDigits(digits) && !ParseInteger(json)) {
      unsigned_only = true;
      too_long |= json.starts_with('-') || !(ParseExactly(json) < 0x1p64L);
    }
    fractions |=
        dtype == DType::kInt64 && json.find_first_not_of("0123456789-[], ") != std::string::npos;
  }
  const auto most =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  dtype_ = most == votes.end() ? DType::kText : most->first;
  if (dtype_ != DType::kInt64) return;
  if (fractions || (unsigned_only && !exact)) {
    dtype_ = DType::kFloat64;
  } else if (unsigned_only) {
    dtype_ = too_long || negative ? DType::kText : DType::kUint64;
  }
}

// A cell as JSON, if it is a number or a boolean in any of the ways that spreadsheets write them.
std::string Source::AsJson(Cell cell) const {
  std::string text(cell.text);
  if (cell.kind == CellKind::kJson || text.starts_with('[')) return text;
  if (const std::string lower = Lower(text); lower == "true" || lower == "false") return lower;
  if (text.starts_with("\xe2\x88\x92")) text.replace(0, 3, "-");
  text = style_.Plain(text);
  if (const auto integer = ParseInteger(text)) return std::to_string(*integer);
  if (text.size() > 1 && text[0] != '0' &&
      AllDigits(std::string_view(text).substr(text[0] == '-' ? 1 : 0)))
    return text;
  const auto number = ParseNumber(text);
  if (!number) return std::string(cell.text);
  if (std::isnan(*number)) return "NaN";
  if (std::isinf(*number)) return *number > 0 ? "Infinity" : "-Infinity";
  return fmt::format("{:.17e}", *number);
}

Fault Source::EmptyCell(int column, std::size_t row) const {
  return {Reason::kMissing, fmt::format("{} has no value for \"{}\"", table_->Where(row),
                                        table_->columns[column].name)};
}

Result<std::vector<std::string>> Source::Expand(const Bound& bound, std::size_t row) const {
  std::vector<std::string_view> values;
  std::map<std::size_t, std::vector<std::string>> lists;
  for (const int column : bound.columns) {
    const Cell cell = table_->columns[column][row];
    if (IsBlank(cell) && (field_->value.empty() || cell.kind != CellKind::kText))
      return EmptyCell(column, row);
    auto items = ListItems(cell);
    const bool listed = items && (cell.kind == CellKind::kJson || !field_->paths.empty());
    if (cell.kind == CellKind::kArray || (listed && field_->paths.empty())) {
      throw SpecError(
          fmt::format("{}: \"{}\" holds a list or an array, but the field {} needs one name; lists "
                      "of files go in `paths`",
                      table_->Where(row), table_->columns[column].name, field_->name));
    }
    if (listed) lists[values.size()] = std::move(*items);
    values.push_back(cell.text);
  }
  std::vector<std::string> texts(lists.empty() ? 1 : lists.begin()->second.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    for (const auto& [index, items] : lists) {
      if (items.size() != texts.size())
        return Fault{Reason::kShape,
                     fmt::format("{} has lists of unequal lengths", table_->Where(row))};
      values[index] = items[i];
    }
    texts[i] = bound.pattern.Expand(values);
  }
  return texts;
}

Result<std::string> Source::ExpandOne(std::size_t row) const {
  auto texts = Expand(patterns_[0], row);
  if (!texts.ok()) return texts.fault();
  return std::move(texts.value()[0]);
}

Result<std::vector<std::string>> Source::Paths(std::size_t row, std::size_t columns) const {
  std::vector<std::string> paths;
  for (const Bound& bound : patterns_) {
    if (!bound.columns.empty() && std::cmp_greater_equal(std::ranges::max(bound.columns), columns))
      continue;
    auto expanded = Expand(bound, row);
    if (!expanded.ok()) return expanded;
    for (std::string& path : expanded.value()) {
      // Names that were found on disk are exact, backslashes included.
      paths.push_back(table_->source.empty() ? std::move(path)
                                             : NormalizePath(path, table_->backslash_separates));
    }
  }
  return paths;
}

Result<Array> Source::Value(std::size_t row) const {
  // It holds the place of what `augment` will give.
  if (!field_->matrix.empty()) return Array(DType::kFloat32, {0, 0});
  const Bound& bound = patterns_[0];
  if (!field_->class_of.empty() || !bound.pattern.bare()) {
    const auto text = ExpandOne(row);
    if (!text.ok()) return text.fault();
    if (field_->class_of.empty()) {
      return IsText(dtype_.value())
                 ? TextArray(text.value())
                 : DecodeJson(AsJson({CellKind::kUntyped, text.value()}), "", dtype_);
    }
    const auto id = class_ids_.find(text.value());
    if (id == class_ids_.end()) {
      return Fault{Reason::kValues,
                   fmt::format("the class \"{}\" is not in `classes`", text.value()),
                   "a listed class", text.value()};
    }
    Array label(DType::kInt64, {});
    label.values<std::int64_t>()[0] = id->second;
    return label;
  }
  const Cell cell = table_->columns[bound.columns[0]][row];
  if (cell.kind == CellKind::kAbsent) return EmptyCell(bound.columns[0], row);
  if (cell.kind == CellKind::kArray) {
    const Array array = UnpackArray(cell.text);
    return Convert(array, dtype_.value_or(array.dtype()));
  }
  if (dtype_ ? IsText(*dtype_) : cell.kind == CellKind::kText) return TextArray(cell.text);
  // Where float64 was our choice, the decoder must still say if it rounds.
  const bool chosen = field_->dtype || dtype_ != DType::kFloat64;
  auto value = DecodeJson(AsJson(cell), "", dtype_);
  if (value.ok() && !chosen && cell.text.size() > std::numeric_limits<double>::digits10) {
    if (auto exact = DecodeJson(AsJson(cell), "", std::nullopt);
        !exact.ok() && exact.fault().reason == Reason::kAmbiguous)
      value = std::move(exact);
  }
  if (value.ok()) return value;
  Fault& fault = value.fault();
  if (const Reason reason = fault.reason; reason != Reason::kDtype && reason != Reason::kShape &&
                                          reason != Reason::kOverflow &&
                                          reason != Reason::kAmbiguous)
    fault = {Reason::kDtype, fmt::format("\"{}\" is not a number", cell.text.substr(0, 60))};
  if (!table_->source.empty())
    fault.message = fmt::format("{}: {}", table_->Where(row), fault.message);
  return value;
}

}  // namespace sureload
