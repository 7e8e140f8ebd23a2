#include "loader/storage/shard_names.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdint>

#include "loader/io/walk.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kMostShards = 1'000'000;

void ExpandBraces(const Spec& spec, const std::string& text, std::vector<std::string>& names) {
  const auto require = [&](bool holds) {
    if (!holds)
      FailAt(spec.origin, "shards",
             "braces hold a range such as {000..127} or a list such as {a,b}, for up to a million "
             "shards; use * for any text");
  };
  const std::size_t open = text.find('{');
  require(std::ssize(names) < kMostShards && std::ranges::count(text, '{') <= 8);
  if (open == std::string::npos) return names.push_back(text);
  const std::size_t close = text.find('}', open);
  require(close != std::string::npos);
  const std::string inside = text.substr(open + 1, close - open - 1);
  const auto expand = [&](std::string_view value) {
    ExpandBraces(spec, fmt::format("{}{}{}", text.substr(0, open), value, text.substr(close + 1)),
                 names);
  };
  if (inside.find(',') != std::string::npos)
    return void(std::ranges::for_each(Split(inside, ','), expand));
  const std::size_t dots = inside.find("..");
  require(dots != std::string::npos);
  const std::int64_t first = ParseInteger(inside.substr(0, dots)).value_or(-1);
  const std::int64_t last = ParseInteger(inside.substr(dots + 2)).value_or(-1);
  require(first >= 0 && first <= last && last - first < kMostShards);
  for (std::int64_t i = 0; i <= last - first; ++i) expand(fmt::format("{:0{}}", first + i, dots));
}

std::string FixedFolder(std::string_view name) {
  return std::string(name.substr(0, name.substr(0, name.find_first_of("*?[")).rfind('/') + 1));
}

}  // namespace

ShardNames::ShardNames(const Spec& spec) : spec_(spec) {
  std::vector<std::string> names;
  for (const std::string& text : spec.shards) ExpandBraces(spec, NormalizePath(text), names);
  folder_ = FixedFolder(names.at(0));
  for (const std::string& name : names) {
    name.find_first_of("*?[") == std::string::npos ? void(plain_.insert(name))
                                                   : wild_.push_back(name);
    while (!FixedFolder(name).starts_with(folder_))
      folder_ = FixedFolder(folder_.substr(0, folder_.size() - 1));
  }
}

bool ShardNames::Matches(const std::string& shard) const {
  return plain_.contains(shard) || std::ranges::any_of(wild_, [&](const std::string& glob) {
           return fnmatch(glob.c_str(), shard.c_str(), FNM_PATHNAME) == 0;
         });
}

std::vector<std::string> ShardNames::Find(const std::shared_ptr<FileSystem>& storage) const {
  std::set<std::string> found = plain_;
  for (const std::string& glob : wild_) {
    const std::string folder = FixedFolder(glob);
    std::string example;
    bool any = false;
    Walk(
        storage, spec_.root, folder.substr(0, folder.size() - (folder.size() > 1 ? 1 : 0)),
        spec_.io,
        [&](std::string_view below) {
          return std::ranges::count(below, '/') <= std::ranges::count(glob, '/');
        },
        [&](std::string_view path) {
          example = path;
          if (fnmatch(glob.c_str(), example.c_str(), FNM_PATHNAME) != 0) return;
          found.insert(example);
          any = true;
        });
    if (!any)
      FailAt(spec_.origin, "shards",
             fmt::format("nothing in {} matches \"{}\"{}{}", spec_.root, glob,
                         example.empty() ? "" : "; it holds files such as ", example));
  }
  return {found.begin(), found.end()};
}

std::string ShardNames::Label(std::string_view shard) const {
  std::string label(shard.substr(folder_.size()));
  std::ranges::replace(label, '/', ':');
  return label;
}

}  // namespace sureload
