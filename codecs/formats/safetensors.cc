// A length, a JSON header of that length, and the bytes that the header gives ranges of.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "codecs/byte_view.h"
#include "codecs/formats/json.h"
#include "codecs/named_arrays.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "values/elements.h"

namespace sureload {
namespace {

using namespace std::string_view_literals;

using TensorType = std::pair<std::string_view, DType>;
constexpr auto kTensorTypes = std::to_array<TensorType>({
    {"BOOL", DType::kBool},
    {"I8", DType::kInt8},
    {"I16", DType::kInt16},
    {"I32", DType::kInt32},
    {"I64", DType::kInt64},
    {"U8", DType::kUint8},
    {"U16", DType::kUint16},
    {"U32", DType::kUint32},
    {"U64", DType::kUint64},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBfloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
});

struct Tensor {
  std::string type;
  Shape shape;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct Tensors {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
};

bool IsSafetensors(Bytes start) {
  const ByteView view{start};
  return view.Holds(4, "\0\0\0\0{\""sv) || view.Holds(4, "\0\0\0\0{}"sv);
}

Tensors WalkSafetensors(Probe& file) {
  // Its own readers refuse a longer one.
  constexpr std::uint64_t kLongestHeader = 100'000'000;
  const std::uint64_t length = file.Number(0, 8);
  if (!file.Require(8, length)) return {};
  const std::string_view text = length > kLongestHeader ? "" : file.Peek(8, length);
  const auto header =
      NestsTooDeep(text) ? nlohmann::json() : nlohmann::json::parse(text, nullptr, false);
  if (!header.is_object()) {
    file.Damaged("its header is no JSON object");
    return {};
  }
  const auto counts = [](const nlohmann::json& entry, const char* key) {
    return entry.contains(key) && entry[key].is_array() &&
           std::ranges::all_of(entry[key],
                               [](const auto& item) { return item.is_number_unsigned(); });
  };
  Tensors listed;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    if (!counts(entry, "data_offsets") || entry["data_offsets"].size() != 2) {
      file.Damaged("its header lists a tensor without a place");
      continue;
    }
    const auto [begin, end] = entry["data_offsets"].get<std::array<std::uint64_t, 2>>();
    file.Require(8 + length, end);
    if (begin > end || !counts(entry, "shape") || !entry.contains("dtype") ||
        !entry["dtype"].is_string()) {
      file.Damaged("its header lists a tensor without a type and a shape");
      continue;
    }
    listed.names.push_back(name);
    listed.tensors.push_back({entry["dtype"], entry["shape"], 8 + length + begin, end - begin});
  }
  return listed;
}

bool ProbeSafetensors(Probe& file, bool named) {
  // That is too weak a signature to go by without the name.
  if (!named || !file.Holds(4, "\0\0\0\0"sv) || (file.size() > 8 && !file.Holds(8, "{")))
    return false;
  WalkSafetensors(file);
  return true;
}

Result<Array> ReadTensor(FileBytes& file, const std::string& name, const Tensor& tensor,
                         const Limits& limits, bool gather_only) {
  const auto* type = std::ranges::find(kTensorTypes, tensor.type, &TensorType::first);
  if (type == kTensorTypes.end()) {
    return Fault{
        Reason::kUnsupported,
        fmt::format("safetensors holds \"{}\" as {}, which we do not decode", name, tensor.type)};
  }
  if (ByteSize(type->second, tensor.shape) != tensor.size) {
    return Fault{Reason::kCorrupt,
                 fmt::format("safetensors is damaged: \"{}\" has {} bytes for its shape {}", name,
                             tensor.size, ToString(tensor.shape))};
  }
  if (auto fault = CheckDecodedSize(type->second, tensor.shape, limits)) return *fault;
  if (tensor.size == 0) return Array(type->second, tensor.shape);
  const Array stored = file.Range(tensor.offset, tensor.size);
  return gather_only ? stored : FromStored(stored, 0, {type->second, tensor.shape});
}

Decoded ReadSafetensors(FileBytes& file, const DecodeRequest& request, bool gather_only) {
  Probe probe(file.size(), [&](std::uint64_t offset, std::span<std::byte> out) {
    std::ranges::copy(file.Range(offset, out.size()).bytes(), out.begin());
  });
  const Tensors listed = WalkSafetensors(probe);
  if (auto fault = probe.Verdict("safetensors")) return Decoded::Only(*fault);
  return DecodeArrays(
      "safetensors", listed.names, request, [&](std::size_t place, const Limits& limits) {
        return ReadTensor(file, listed.names[place], listed.tensors[place], limits, gather_only);
      });
}

}  // namespace

constexpr FileCodec kSafetensorsCodec = {
    .name = "safetensors",
    .matches = IsSafetensors,
    .endings = "safetensors",
    .options = "key",
    .loose = true,
    .container = true,
    .decode = [](FileBytes& file,
                 const DecodeRequest& request) { return ReadSafetensors(file, request, false); },
    .gather = [](FileBytes& file,
                 const DecodeRequest& request) { ReadSafetensors(file, request, true); },
    .probe = ProbeSafetensors,
};

}  // namespace sureload
