#include "codecs/field_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "codecs/registry.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

struct FieldOption {
  std::string_view key;
  bool (*same)(const Field& a, const Field& b);
};

template <auto kMember>
bool SameMember(const Field& a, const Field& b) {
  return a.*kMember == b.*kMember;
}

constexpr auto kFieldOptions = std::to_array<FieldOption>({
    {"dtype", SameMember<&Field::dtype>},
    {"columns", SameMember<&Field::columns>},
    {"allow_empty", SameMember<&Field::allow_empty>},
    {"key", SameMember<&Field::key>},
    {"color", SameMember<&Field::color>},
    {"exif", SameMember<&Field::exif>},
    {"pages", SameMember<&Field::pages>},
    {"names", SameMember<&Field::names>},
    {"header", SameMember<&Field::header>},
});

bool FormatTakes(Format format, std::string_view option) {
  return std::ranges::any_of(AllCodecs(), [&](const FileCodec* codec) {
    return codec->format == format && ListsWord(codec->options, option);
  });
}

// As in "`format: json` or images".
std::string NameTakers(std::string_view option) {
  std::vector<std::string> takers;
  for (const FileCodec* codec : AllCodecs()) {
    std::string taker = fmt::format("`format: {}`", Spell(codec->format));
    if (codec->format == Format::kAuto && option != "key") taker = "images";
    if (ListsWord(codec->options, option) && std::ranges::count(takers, taker) == 0)
      takers.push_back(taker);
  }
  return fmt::format("{}", fmt::join(takers, " or "));
}

}  // namespace

std::optional<OptionMistake> FindOptionMistake(const Field& field) {
  const bool from_file = !field.path.empty() || !field.paths.empty();
  if (!from_file && (field.format != Format::kAuto || field.codec))
    return OptionMistake{"format", "goes only with `path` or `paths`"};
  if (const FileCodec* codec = CodecOf(field.format);
      codec != nullptr && codec->find_mistake != nullptr) {
    if (std::string cause = codec->find_mistake(field); !cause.empty())
      return OptionMistake{"format", std::move(cause)};
  }
  for (const auto& [key, same] : kFieldOptions) {
    if (same(field, {}) || (from_file && FormatTakes(field.format, key))) continue;
    if (key != "dtype") return OptionMistake{std::string(key), "goes only with " + NameTakers(key)};
    if (!field.value.empty()) continue;
    return OptionMistake{"dtype", fmt::format("goes with {} or `value`; to require a type, use "
                                              "`check: {{dtype: ...}}`",
                                              NameTakers(key))};
  }
  return std::nullopt;
}

bool SharesDecode(const Field& a, const Field& b) {
  const bool keyed = FormatTakes(a.format, "key");
  return !a.codec && !b.codec && a.format == b.format &&
         std::ranges::all_of(kFieldOptions, [&](const FieldOption& option) {
           return option.same(a, b) || (keyed && (option.key == "key" || option.key == "dtype"));
         });
}

}  // namespace sureload
