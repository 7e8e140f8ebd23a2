#include <nlohmann/json.hpp>

#include "codecs/formats/json.h"
#include "codecs/registry.h"

namespace sureload {
namespace {

// A length, a JSON header of that length, and the bytes that the header gives ranges of.
bool ProbeSafetensors(Probe& file, bool named) {
  using namespace std::string_view_literals;
  // Its own readers refuse a longer one.
  constexpr std::uint64_t kLongestHeader = 100'000'000;
  // That is too weak a signature to go by without the name.
  if (!named || !file.Holds(4, "\0\0\0\0"sv) || (file.size() > 8 && !file.Holds(8, "{")))
    return false;
  const std::uint64_t length = file.Number(0, 8);
  if (!file.Require(8, length) || length > kLongestHeader) return true;
  const std::string_view text = file.Peek(8, length);
  const auto header =
      NestsTooDeep(text) ? nlohmann::json() : nlohmann::json::parse(text, nullptr, false);
  if (!header.is_object()) {
    file.Damaged("its header is no JSON object");
    return true;
  }
  for (const nlohmann::json& tensor : header) {
    const auto range = tensor.find("data_offsets");
    if (range != tensor.end() && range->is_array() && range->size() == 2 &&
        range->back().is_number_unsigned())
      file.Require(8 + length, range->back().get<std::uint64_t>());
  }
  return true;
}

}  // namespace

constexpr FileCodec kSafetensorsCodec = {
    .name = "safetensors", .endings = "safetensors", .probe = ProbeSafetensors};

}  // namespace sureload
