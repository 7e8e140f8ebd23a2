#include "codecs/named_arrays.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "values/text.h"

namespace sureload {

Result<std::size_t> FindArray(std::string_view format, std::span<const std::string> names,
                              std::string_view key) {
  if (key.empty() && names.size() == 1) return std::size_t{0};
  const auto place = static_cast<std::size_t>(std::ranges::find(names, key) - names.begin());
  if (place < names.size()) return place;
  const std::string advice =
      Suggest(key, std::vector<std::string_view>(names.begin(), names.end()));
  if (key.empty()) {
    return Fault{Reason::kUnsupported,
                 fmt::format("{} holds {} arrays, so the field needs a `key`; {}", format,
                             names.size(), advice)};
  }
  return Fault{Reason::kMissing, fmt::format("{} has no array \"{}\"; {}", format, key, advice)};
}

Decoded DecodeArrays(std::string_view format, std::span<const std::string> names,
                     const DecodeRequest& request, const ArrayReader& read) {
  Decoded decoded;
  if (!request.every_key) {
    std::map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < names.size() && request.fields.size() > 1; ++i)
      places.try_emplace(names[i], i);
    for (const Field* field : request.fields) {
      const auto known = places.find(field->key);
      const Result<std::size_t> place =
          known != places.end() ? known->second : FindArray(format, names, field->key);
      decoded.arrays.push_back(
          {field->key, place.ok() ? read(place.value(), request.limits) : place.fault()});
    }
    return decoded;
  }
  Limits left = request.limits;
  for (std::size_t place = 0; place < names.size(); ++place) {
    const Result<Array> array = read(place, left);
    if (!array.ok() && array.fault().reason == Reason::kUnsupported) continue;
    if (!array.ok() && array.fault().reason == Reason::kTooLarge && !decoded.arrays.empty()) {
      return Decoded::Only(Fault{
          Reason::kTooLarge,
          fmt::format("would decode to over the limit of {} in all; raise limits.decoded_bytes if "
                      "it is real",
                      ByteCount(request.limits.decoded_bytes))});
    }
    if (!array.ok()) return Decoded::Only(array);
    left.decoded_bytes -= std::min<std::uint64_t>(left.decoded_bytes, array.value().bytes().size());
    decoded.arrays.push_back({names[place], array});
  }
  return decoded;
}

}  // namespace sureload
