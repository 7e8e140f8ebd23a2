#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "codecs/byte_view.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"

namespace sureload {
namespace {

using namespace std::string_view_literals;

struct VoxelType {
  int code;
  DType dtype;
  int channels = 1;
};

constexpr auto kVoxelTypes = std::to_array<VoxelType>({
    {2, DType::kUint8},
    {4, DType::kInt16},
    {8, DType::kInt32},
    {16, DType::kFloat32},
    {32, DType::kComplex64},
    {64, DType::kFloat64},
    {128, DType::kUint8, 3},
    {256, DType::kInt8},
    {512, DType::kUint16},
    {768, DType::kUint32},
    {1024, DType::kInt64},
    {1280, DType::kUint64},
    {1792, DType::kComplex128},
    {2304, DType::kUint8, 4},
});

struct NiftiHeader {
  /// Version 2, with 540 bytes for version 1's 348.
  bool second = false;
  bool big = false;
  Shape shape;
  std::uint64_t start = 0;
};

std::optional<NiftiHeader> NiftiKind(Bytes start) {
  for (const bool big : {false, true}) {
    const std::int64_t size = ByteView{start, big}.U32(0);
    if (size == 348 || size == 540) return NiftiHeader{size == 540, big};
  }
  return std::nullopt;
}

// With another magic word, the volume is in a file of its own.
bool IsNifti(Bytes start) {
  const auto kind = NiftiKind(start);
  return kind && (kind->second ? ByteView{start}.Holds(4, "n+2\0"sv)
                               : ByteView{start}.Holds(344, "n+1\0"sv));
}

NiftiHeader WalkNifti(Probe& file, NiftiHeader header) {
  const bool second = header.second;
  const std::uint64_t size = second ? 540 : 348;
  if (!file.Require(0, size)) return header;
  const ByteView view{std::as_bytes(std::span(file.Peek(0, size))), header.big};
  const int width = second ? 8 : 2;
  const std::uint64_t axes = second ? 16 : 40;
  const std::uint64_t rank = view.Read(axes, width);
  if (rank > 7) {
    file.Damaged("it claims more than seven axes");
    return header;
  }
  Shape& shape = header.shape;
  for (std::uint64_t axis = 1; axis <= rank; ++axis)
    shape.push_back(static_cast<std::int64_t>(view.Read(axes + axis * width, width)));
  if (rank == 0) shape = {0};
  // FreeSurfer has two ways to write a first axis that is too long for version 1.
  if (!second && shape[0] == 0xffff) shape[0] = view.U32(144);
  if (!second && rank >= 3 && shape[0] == 27307 && shape[1] == 1 && shape[2] == 6) {
    shape[0] = 163842;
    shape[2] = 1;
  }
  std::uint64_t bits = view.U16(second ? 14 : 72);
  for (const std::int64_t length : shape) bits = SaturatedProduct(bits, length);
  if (second) {
    header.start = view.Read(168, 8);
  } else if (const float place = view.F32(108); place > 0 && place < 0x1p40F) {
    header.start = static_cast<std::uint64_t>(place);
  }
  // Four bytes after the header say whether it has extensions.
  header.start = std::max(header.start, size + 4);
  file.Require(header.start, bits / 8);
  return header;
}

bool ProbeNifti(Probe& file, bool named) {
  const auto kind = NiftiKind(std::as_bytes(std::span(file.Peek(0, 4))));
  if (!kind) return false;
  if (!file.Matches(IsNifti) && (!named || file.size() >= (kind->second ? 540 : 348))) return false;
  WalkNifti(file, *kind);
  return true;
}

Result<Array> ScaleVolume(const Array& volume, double slope, double intercept,
                          const Limits& limits) {
  if (slope == 0 || !std::isfinite(slope) || (slope == 1 && intercept == 0)) return volume;
  if (!std::isfinite(intercept))
    return Fault{Reason::kCorrupt, "NIfTI has a slope and no intercept"};
  const bool complex = IsComplex(volume.dtype());
  const DType dtype = complex ? DType::kComplex128 : DType::kFloat64;
  if (auto fault = CheckDecodedSize(dtype, volume.shape(), limits)) return *fault;
  const Array scaled(dtype, volume.shape());
  const auto to = Scalars<double>(scaled);
  VisitScalar(volume.dtype(), [&]<typename T>(T) {
    const auto from = Scalars<T>(volume);
    for (std::size_t i = 0; i < to.size(); ++i)
      to[i] = static_cast<double>(Widen(from[i])) * slope + (complex && i % 2 == 1 ? 0 : intercept);
  });
  return scaled;
}

// A voxel's channels lie side by side, and become the last axis.
Array ReadColorVolume(const Array& file, const NiftiHeader& header, int channels) {
  Shape shape = header.shape;
  shape.insert(shape.begin(), channels);
  const Array planes =
      FromStored(file, header.start, {DType::kUint8, shape, std::endian::native, true});
  const Shape voxels = {static_cast<std::int64_t>(planes.size()) / channels, channels};
  std::ranges::rotate(shape, shape.begin() + 1);
  return FromStored(planes, 0, {DType::kUint8, voxels, std::endian::native, true})
      .View(DType::kUint8, shape);
}

Result<Array> ReadNifti(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const NiftiHeader header = WalkNifti(probe, NiftiKind(file.bytes()).value_or(NiftiHeader{}));
  if (auto fault = probe.Verdict("NIfTI")) return *fault;
  const ByteView view{file.bytes(), header.big};
  const std::int64_t code = view.U16(header.second ? 12 : 70);
  const auto* type = std::ranges::find(kVoxelTypes, code, &VoxelType::code);
  if (type == kVoxelTypes.end())
    return Fault{Reason::kUnsupported,
                 fmt::format("NIfTI has the data type {}, which we do not decode", code)};
  Shape scalars = header.shape;
  scalars.push_back(type->channels);
  if (auto fault = CheckDecodedSize(type->dtype, scalars, limits)) return *fault;
  const std::uint64_t end = header.start + ByteSize(type->dtype, scalars).value_or(0);
  if (end > file.size()) return EndsEarly("NIfTI", file.size(), end);
  Result<Array> volume =
      type->channels > 1
          ? ReadColorVolume(file, header, type->channels)
          : ScaleVolume(FromStored(file, header.start,
                                   {type->dtype, header.shape, BigIf(header.big), true}),
                        header.second ? view.F64(176) : view.F32(112),
                        header.second ? view.F64(184) : view.F32(116), limits);
  if (volume.ok() && end < file.size()) return GoesOn("NIfTI", file.size() - end, volume.value());
  return volume;
}

// The header may give the map as a matrix, as a quaternion, or not at all. We prefer them in that
// order, as nibabel does.
std::optional<std::array<double, 12>> ReadAffine(Bytes file, const NiftiHeader& header) {
  const ByteView view{file, header.big};
  const bool second = header.second;
  const auto real = [&](std::uint64_t in_first, std::uint64_t in_second,
                        std::uint64_t i) -> double {
    return second ? view.F64(in_second + 8 * i) : view.F32(in_first + 4 * i);
  };
  std::array<double, 12> affine{};
  if ((second ? view.U32(348) : view.U16(254)) != 0) {
    for (std::size_t i = 0; i < affine.size(); ++i) affine.at(i) = real(280, 400, i);
    return affine;
  }
  if ((second ? view.U32(344) : view.U16(252)) == 0) return std::nullopt;
  const double b = real(256, 352, 0);
  const double c = real(256, 352, 1);
  const double d = real(256, 352, 2);
  const double a = std::sqrt(std::max(1 - b * b - c * c - d * d, 0.0));
  const std::array<double, 9> turn = {
      a * a + b * b - c * c - d * d, 2 * (b * c - a * d),           2 * (b * d + a * c),
      2 * (b * c + a * d),           a * a + c * c - b * b - d * d, 2 * (c * d - a * b),
      2 * (b * d - a * c),           2 * (c * d + a * b),           a * a + d * d - b * b - c * c};
  // The spacing before those of the axes is -1 for a left-handed volume.
  const double hand = real(76, 104, 0) < 0 ? -1 : 1;
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t axis = 0; axis < 3; ++axis)
      affine.at(4 * row + axis) =
          turn.at(3 * row + axis) * real(76, 104, 1 + axis) * (axis == 2 ? hand : 1);
    affine.at(4 * row + 3) = real(256, 352, 3 + row);
  }
  return affine;
}

Decoded DecodeNifti(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  Decoded decoded = Decoded::Only(ReadNifti(whole, request.limits));
  decoded.traits.affine =
      ReadAffine(whole.bytes(), NiftiKind(whole.bytes()).value_or(NiftiHeader{}));
  return decoded;
}

}  // namespace

constexpr FileCodec kNiftiCodec = {
    .name = "NIfTI",
    .matches = IsNifti,
    .endings = "nii",
    .loose = true,
    .decode = DecodeNifti,
    .probe = ProbeNifti,
};

}  // namespace sureload
