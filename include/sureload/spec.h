#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/array.h"
#include "sureload/export.h"
#include "sureload/fault.h"

// The aggregates here mirror the YAML spec key for key; docs/spec.md gives the meanings.

namespace sureload {

/// The integers from `min` to `max`, both included.
struct Span {
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

/// One axis of a `shape` rule. Axes with the same `name` must agree across a sample's fields.
struct Axis {
  Span size;
  std::string name;
};

struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  /// Indices on the last axis; all of them if unset.
  std::optional<Span> columns;
};

/// A rule of your own. Runs on decode threads, concurrently. An exception stops the run.
using CustomCheck = std::function<std::optional<Fault>(const Array& field)>;

struct Check {
  std::optional<std::vector<Axis>> shape;
  std::optional<DType> dtype;
  bool finite = true;
  std::vector<Span> finite_except;
  std::vector<Range> range;
  std::vector<Span> values;
  double min_nonzero = 0;
  std::optional<DType> fits;
  std::vector<CustomCheck> custom;
};

struct Limits {
  std::uint64_t file_bytes = std::uint64_t{2} << 30;
  std::uint64_t decoded_bytes = std::uint64_t{2} << 30;
  std::uint64_t pixels = std::uint64_t{1} << 28;
};

/// A format of your own: the file's stored bytes in, an array or a fault out. Runs on decode
/// threads, concurrently. Apply `limits` before allocating. An exception stops the run.
using Codec = std::function<Result<Array>(std::span<const std::byte> bytes, const Limits& limits)>;

enum class Format : std::uint8_t { kAuto, kRaw, kJson, kText, kBytes, kTable };
enum class Color : std::uint8_t { kRgb, kBgr, kGray, kStored, kRgb8 };
enum class Exif : std::uint8_t { kIgnore, kApply };
enum class Join : std::uint8_t { kStack, kConcat };
enum class Collate : std::uint8_t { kStack, kConcat, kPad, kList };

enum class Role : std::uint8_t { kImage, kMask, kBoxes, kKeypoints, kPoints, kBoxes3d, kNone };
enum class BoxFormat : std::uint8_t { kXyxy, kXywh, kCxcywh };
enum class ChannelAxis : std::uint8_t { kLast, kFirst };

/// Where and how a field with a role holds its coordinates.
struct Coordinates {
  /// Unset means kXyxy, or kXywh for COCO's boxes.
  std::optional<BoxFormat> format;
  /// Unset means pixels, unless the values suggest otherwise.
  std::optional<bool> normalized;
  /// Indices on the last axis; the first ones if empty.
  std::vector<std::int64_t> columns;
  std::optional<std::int64_t> visibility;
  std::vector<std::int64_t> mirrored;
};

/// `pages: all`.
inline constexpr std::int64_t kAllPages = -1;

struct Field {
  std::string name;

  /// Where it comes from: exactly one of `path`, `paths`, `value`, `class_of` and `matrix`.
  std::string path;
  std::vector<std::string> paths;
  Join join = Join::kStack;
  std::string value;
  std::string class_of;
  std::vector<std::string> classes;
  std::string matrix;

  /// How its file is decoded.
  Format format = Format::kAuto;
  /// Takes the place of `format`.
  Codec codec;
  std::string key;
  /// One page or frame, counted from 0, or kAllPages. Only a TIFF gives more than its first.
  std::optional<std::int64_t> pages;
  std::optional<DType> dtype;
  std::optional<std::int64_t> columns;
  std::vector<std::string> names;
  /// Whether lines without numbers at the start of a table are a header. Unset leaves it to the
  /// file.
  std::optional<bool> header;
  Color color = Color::kRgb;
  /// Unset means kIgnore, unless the sample's labels need the photo upright.
  std::optional<Exif> exif;
  /// Let a JPEG that is to be shrunk be decoded at a half, a quarter or an eighth of its size.
  bool reduce = false;
  bool allow_empty = false;

  Check check;

  /// What it holds, which tells `augment` how to move it.
  std::optional<Role> role;
  ChannelAxis channels = ChannelAxis::kLast;
  Coordinates coordinates;
  std::string rows_of;
  double background = 0;

  /// Each step is written as in a spec: "{resize: 256}", or "hflip".
  std::vector<std::string> transform;
  std::optional<std::int64_t> views;

  /// How it is batched. Unset means kList for text and bytes, and kStack for all else.
  std::optional<Collate> collate;
  /// Unset means a mask's `background`, and otherwise 0.
  std::optional<double> pad_value;
};

/// What the file that `samples` names holds.
enum class SamplesKind : std::uint8_t { kTable, kCoco };

/// The key `listing`: what to do about files that may be meant as samples, but would give none.
enum class ListingRule : std::uint8_t { kComplete, kFound, kManifest };

/// The key `split`: the samples whose hash of `by` lies in [from, to).
struct Partition {
  double from = 0;
  double to = 1;
  /// A pattern; empty for the sample's name.
  std::string by;
};

/// At most one is set.
struct SampleWeights {
  /// A pattern that gives a number.
  std::string value;
  /// A field's name, or a pattern.
  std::string balance;
};

enum class Action : std::uint8_t { kReplace, kSkip, kFail, kKeep, kDropRows, kFill };

/// The word used in specs and logs, such as "drop_rows".
SURELOAD_API std::string_view Name(Action action);

struct Rule {
  /// Empty matches every field, and every reason.
  std::string field;
  std::vector<Reason> reasons;
  Action action = Action::kReplace;
  /// What kFill puts in.
  std::optional<double> value;
};

struct Budget {
  double fraction = 0.05;
  std::int64_t window = 1000;
  std::optional<std::int64_t> total;
};

struct Policy {
  /// Unset means kReplace, but kFail for a loader that goes in order.
  std::optional<Action> on_bad;
  std::vector<Rule> rules;
  std::optional<Budget> budget = Budget{};
};

struct Io {
  int retries = 3;
  double backoff = 0.05;
  double timeout = 60;
  int concurrency = 64;
  /// These three are for remote roots.
  double patience = 120;
  std::string token_variable;
  bool requester_pays = false;
};

enum class CacheStore : std::uint8_t { kFiles, kDecoded };

struct LocalCache {
  /// Empty for no cache.
  std::string path;
  std::uint64_t bytes = 0;
  CacheStore store = CacheStore::kFiles;
};

struct Prefetch {
  int batches = 4;
  std::uint64_t bytes = std::uint64_t{2} << 30;
};

/// Where a spec was read from, so that later errors can point at a line.
struct Origin {
  std::string file;
  /// By key path, such as "fields.rgb.path".
  std::map<std::string, int> lines;
  /// It comes from a log, to rebuild what has run, so rules that only protect a run do not apply.
  bool logged = false;
};

struct SURELOAD_API Spec {
  /// Both throw SpecError with the file, line and cause. Relative paths start at the file's
  /// folder, or at `folder`.
  static Spec FromFile(const std::string& path);
  static Spec FromYaml(std::string_view text, const std::string& folder = ".");

  /// Where the files are.
  std::string root = ".";
  std::vector<std::string> shards;
  std::string manifest;
  /// If false, a manifest that does not exist yet is done without.
  bool require_manifest = true;

  /// Which samples there are, and how often each is drawn.
  std::string samples;
  SamplesKind samples_kind = SamplesKind::kTable;
  /// Of that file, as iconv names it. Empty for UTF-8, or UTF-16 with a byte-order mark.
  std::string encoding;
  ListingRule listing = ListingRule::kComplete;
  std::string include;
  std::string exclude;
  std::optional<Partition> split;
  SampleWeights weights;

  /// What a sample holds. Each step is written as in a spec: "{rotate: 10}".
  std::vector<Field> fields;
  std::vector<std::string> augment;

  /// How they are loaded.
  Policy policy;
  Limits limits;
  Io io;
  LocalCache cache;
  Prefetch prefetch;

  Origin origin;
};

}  // namespace sureload
