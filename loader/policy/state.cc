#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "codecs/formats/json.h"
#include "loader/log/json_line.h"
#include "sureload/errors.h"
#include "sureload/progress.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;

template <typename T>
T Get(const Json& json, const char* key) {
  const auto value = json.find(key);
  bool valid = value != json.end();
  if constexpr (std::is_same_v<T, std::string>) {
    valid = valid && value->is_string();
  } else if constexpr (std::is_same_v<T, bool>) {
    valid = valid && value->is_boolean();
  } else {
    // Signed values leave room to count on from.
    constexpr std::uint64_t kMost =
        std::is_signed_v<T> ? std::numeric_limits<T>::max() / 2 : std::numeric_limits<T>::max();
    valid = valid && value->is_number_unsigned() && value->template get<std::uint64_t>() <= kMost;
  }
  if (!valid)
    throw SpecError(fmt::format(
        "the saved state is damaged, or is not sureload's: it has no valid \"{}\"", key));
  return value->template get<T>();
}

// One changed digit would otherwise resume in the wrong place, with no sign.
std::string ChecksumOf(const State& state) {
  return Hex(Hash(fmt::format("{} {} {} {} {} {} {} {}", JsonLine(state.run), state.dataset,
                              state.samples, state.seed, state.shuffle, state.epoch, state.position,
                              state.sampler_world_size)))
      .substr(0, 8);
}

}  // namespace

std::string State::ToJson() const {
  return JsonLine({{"v", kVersion},
                   {"run", run},
                   {"dataset", dataset},
                   {"samples", samples},
                   {"seed", seed},
                   {"shuffle", shuffle},
                   {"epoch", epoch},
                   {"position", position},
                   {"sampler_world_size", sampler_world_size},
                   {"checksum", ChecksumOf(*this)}});
}

State State::FromJson(std::string_view text) {
  const Json json = NestsTooDeep(text) ? Json() : Json::parse(text, nullptr, false);
  if (!json.is_object()) throw SpecError("the saved state is damaged: it is not a JSON object");
  if (const int version = Get<int>(json, "v"); version != kVersion) {
    throw SpecError(
        fmt::format("the saved state has format version {}; upgrade sureload to read it", version));
  }
  const State state = {Get<std::string>(json, "run"),       Get<std::string>(json, "dataset"),
                       Get<std::int64_t>(json, "samples"),  Get<std::uint64_t>(json, "seed"),
                       Get<bool>(json, "shuffle"),          Get<std::int64_t>(json, "epoch"),
                       Get<std::int64_t>(json, "position"), Get<int>(json, "sampler_world_size")};
  // A state that was edited on purpose leaves the checksum out.
  if (json.contains("checksum") && Get<std::string>(json, "checksum") != ChecksumOf(state))
    throw SpecError(
        "the saved state is damaged: its checksum does not match; if you edited it, remove "
        "\"checksum\"");
  return state;
}

}  // namespace sureload
