#include "codecs/libraries/hdf5_dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codecs/compression.h"
#include "codecs/formats/npy.h"
#include "codecs/stored_array.h"
#include "values/elements.h"

namespace sureload {
namespace {

using Extent = std::array<hsize_t, H5S_MAX_RANK>;

[[noreturn]] void Refuse(const std::string& name, std::string_view cause) {
  throw Hdf5Failure({Reason::kUnsupported, fmt::format("HDF5 dataset \"{}\" {}", name, cause)});
}

// libhdf5 trusts much of what it reads, and would run past its buffers on such a file.
[[noreturn]] void Damaged(const std::string& name, std::string_view cause) {
  throw Hdf5Failure(
      {Reason::kCorrupt, fmt::format("HDF5 is damaged: the dataset \"{}\" {}", name, cause)});
}

void ApplyLimits(DType dtype, const Shape& shape, const Limits& limits) {
  if (auto fault = CheckDecodedSize(dtype, shape, limits)) throw Hdf5Failure(*fault);
}

std::optional<StoredLayout> NumberType(hid_t type) {
  const LibHdf5& lib = Hdf5();
  const std::size_t size = lib.H5Tget_size(type);
  std::optional<DType> dtype;
  if (lib.H5Tget_class(type) == H5T_INTEGER) {
    dtype =
        FromNumpyCode(fmt::format("{}{}", lib.H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', size));
  } else if (lib.H5Tget_class(type) == H5T_FLOAT) {
    std::array<std::size_t, 5> bits{};
    lib.H5Tget_fields(type, bits.data(), &bits[1], &bits[2], &bits[3], &bits[4]);
    const auto is = [&](std::size_t bytes, std::size_t exponent) {
      const std::size_t fraction = 8 * bytes - 1 - exponent;
      return size == bytes &&
             bits == decltype(bits){8 * bytes - 1, fraction, exponent, 0, fraction};
    };
    if (is(2, 5)) dtype = DType::kFloat16;
    if (is(2, 8)) dtype = DType::kBfloat16;
    if (is(4, 8)) dtype = DType::kFloat32;
    if (is(8, 11)) dtype = DType::kFloat64;
  }
  if (!dtype || lib.H5Tget_order(type) == H5T_ORDER_VAX) return std::nullopt;
  return StoredLayout{.dtype = *dtype, .order = BigIf(lib.H5Tget_order(type) == H5T_ORDER_BE)};
}

// h5py stores bool as an enum, and a complex number as the compound of r and i.
std::optional<StoredLayout> ElementType(hid_t type) {
  const LibHdf5& lib = Hdf5();
  const auto has_members = [&](const char* first, const char* second) {
    return lib.H5Tget_nmembers(type) == 2 && lib.H5Tget_member_index(type, first) == 0 &&
           lib.H5Tget_member_index(type, second) == 1;
  };
  if (lib.H5Tget_class(type) == H5T_ENUM) {
    auto layout = NumberType(*Hdf5Id(lib.H5Tget_super(type)));
    if (layout && SizeOf(layout->dtype) != lib.H5Tget_size(type)) return std::nullopt;
    if (layout && SizeOf(layout->dtype) == 1 && has_members("FALSE", "TRUE"))
      layout->dtype = DType::kBool;
    return layout;
  }
  if (lib.H5Tget_class(type) != H5T_COMPOUND) return NumberType(type);
  if (!has_members("r", "i")) return std::nullopt;
  const Hdf5Id real(lib.H5Tget_member_type(type, 0));
  auto layout = NumberType(*real);
  const std::size_t half = layout && IsFloat(layout->dtype) ? SizeOf(layout->dtype) : 0;
  if (!layout || half < 4 || lib.H5Tequal(*real, *Hdf5Id(lib.H5Tget_member_type(type, 1))) <= 0 ||
      lib.H5Tget_size(type) != 2 * half || lib.H5Tget_member_offset(type, 1) != half)
    return std::nullopt;
  layout->dtype = half == 4 ? DType::kComplex64 : DType::kComplex128;
  return layout;
}

// libhdf5's own filters believe their settings, and would divide by zero or overrun a chunk.
bool FilterFits(H5Z_filter_t id, std::span<const unsigned> settings, DType dtype,
                const Shape& chunk) {
  if (id == H5Z_FILTER_SZIP) {
    // After its flags come the values in a block, the bits in a value, and the values in a row.
    return settings.size() == 4 && settings[1] >= 2 && settings[1] <= 32 && settings[1] % 2 == 0 &&
           settings[2] >= 1 && settings[2] <= 8 * SizeOf(dtype) && settings[3] >= 1 &&
           settings[3] <= 128 * settings[1];
  }
  if ((id != H5Z_FILTER_NBIT && id != H5Z_FILTER_SCALEOFFSET) || IsComplex(dtype)) return true;
  // These give the count of values third, and the size of one fifth.
  return settings.size() > 4 && settings[4] == SizeOf(dtype) &&
         std::uint64_t{settings[2]} * settings[4] == ByteSize(dtype, chunk);
}

// Nothing if there is one that only libhdf5 can undo.
std::optional<std::vector<ChunkFilter>> OwnFilters(hid_t settings, const std::string& name,
                                                   DType dtype, const Shape& chunk) {
  const LibHdf5& lib = Hdf5();
  std::vector<ChunkFilter> filters;
  const int count = Hdf5Checked(lib.H5Pget_nfilters(settings));
  for (int i = 0; i < count; ++i) {
    std::array<char, 64> label{};
    std::array<unsigned, 8> values{};
    std::size_t value_count = values.size();
    const H5Z_filter_t id =
        Hdf5Checked(lib.H5Pget_filter2(settings, i, nullptr, &value_count, values.data(),
                                       label.size() - 1, label.data(), nullptr));
    if (!FilterFits(id, std::span(values).first(std::min(value_count, values.size())), dtype,
                    chunk))
      Damaged(name, "has a filter that does not fit its chunks");
    if ((id >= H5Z_FILTER_DEFLATE && id <= H5Z_FILTER_FLETCHER32) ||
        id == static_cast<int>(ChunkFilter::kLzf)) {
      filters.push_back(static_cast<ChunkFilter>(id));
    } else if (lib.H5Zfilter_avail(id) <= 0) {
      Refuse(name, fmt::format(
                       "needs the filter {} ({}); set HDF5_PLUGIN_PATH to the folder of its plugin",
                       id, label.data()));
    }
  }
  unsigned options = 0;
  Hdf5Checked(lib.H5Pget_chunk_opts(settings, &options));
  return std::ssize(filters) == count && options == 0 ? std::optional(filters) : std::nullopt;
}

// The one value of a chunk that was never written.
Array FillValue(hid_t dataset, const Extent& corner, DType dtype) {
  const LibHdf5& lib = Hdf5();
  Array value(dtype, {});
  std::ranges::fill(value.bytes(), std::byte{0});
  const Hdf5Id place(lib.H5Dget_space(dataset));
  Hdf5Checked(lib.H5Sselect_elements(*place, H5S_SELECT_SET, 1, corner.data()));
  Hdf5Checked(lib.H5Dread(dataset, *Hdf5Id(lib.H5Dget_type(dataset)),
                          *Hdf5Id(lib.H5Screate(H5S_SCALAR)), *place, H5P_DEFAULT,
                          value.bytes().data()));
  return value;
}

// Nothing if libhdf5 has to read them.
std::optional<StoredChunks> FetchChunks(hid_t dataset, hid_t settings, const std::string& name,
                                        const Array& array, const Extent& largest,
                                        std::uint64_t file_size, const Limits& limits) {
  // About what libhdf5 allocates to keep track of one.
  constexpr std::int64_t kBytesPerChunk = 1024;
  const LibHdf5& lib = Hdf5();
  const Shape& shape = array.shape();
  Extent extent{};
  const int rank = Hdf5Checked(lib.H5Pget_chunk(settings, H5S_MAX_RANK, extent.data()));
  StoredChunks stored{Shape(extent.begin(), extent.begin() + std::min(rank, H5S_MAX_RANK))};
  if (rank == 0 || rank != std::ssize(shape) || std::ranges::min(stored.shape) <= 0)
    Damaged(name, "has chunks that do not fit its shape");
  ApplyLimits(array.dtype(), stored.shape, limits);
  std::int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= (shape[axis] - 1) / stored.shape[axis] + 1;
  ApplyLimits(DType::kBytes, {count, kBytesPerChunk}, limits);
  const auto filters = OwnFilters(settings, name, array.dtype(), stored.shape);
  // libhdf5 does not compare what a filter gives with the size of a chunk.
  if (!filters && !std::ranges::equal(extent, largest, std::less_equal()))
    Damaged(name, "has chunks that are larger than it can be");
  if (!filters) return std::nullopt;
  std::uint64_t most_ratio = 1;
  for (const ChunkFilter filter : *filters) {
    if (filter == ChunkFilter::kDeflate || filter == ChunkFilter::kLzf)
      most_ratio = SaturatedProduct(most_ratio, kMostDeflateRatio);
  }
  stored.filters = *filters;
  Extent corner{};
  std::uint64_t total = 0;
  for (; count > 0; --count) {
    StoredChunk chunk{Shape(corner.begin(), corner.begin() + rank)};
    hsize_t size = 0;
    chunk.written = lib.H5Dget_chunk_storage_size(dataset, corner.data(), &size) >= 0 && size > 0;
    if (chunk.written) {
      if (size > file_size - total) Damaged(name, "has chunks that are larger than the file");
      if (SaturatedProduct(size, most_ratio) < ByteSize(array.dtype(), stored.shape))
        Damaged(name, "has chunks that are too small for their shape");
      total += size;
      chunk.bytes = Array(DType::kBytes, {static_cast<std::int64_t>(size)});
      Hdf5Checked(lib.H5Dread_chunk(dataset, H5P_DEFAULT, corner.data(), &chunk.skipped,
                                    chunk.bytes.bytes().data()));
    } else {
      chunk.bytes = FillValue(dataset, corner, array.dtype());
    }
    stored.chunks.push_back(std::move(chunk));
    for (int axis = rank - 1; axis >= 0; --axis) {
      corner.at(axis) += extent.at(axis);
      if (std::cmp_less(corner.at(axis), shape[axis])) break;
      corner.at(axis) = 0;
    }
  }
  if (lib.H5Dget_storage_size(dataset) != total)
    Damaged(name, "has chunks that its index does not lead to");
  return stored;
}

}  // namespace

StoredDataset FetchDataset(hid_t dataset, const std::string& name, std::uint64_t file_size,
                           const Limits& limits) {
  const LibHdf5& lib = Hdf5();
  const Hdf5Id settings(lib.H5Dget_create_plist(dataset));
  const H5D_layout_t storage = Hdf5Checked(lib.H5Pget_layout(*settings));
  if (storage == H5D_VIRTUAL || lib.H5Pget_external_count(*settings) != 0)
    Refuse(name, "keeps its values in other files; name those in the spec");
  const Hdf5Id type(lib.H5Dget_type(dataset));
  const auto element = ElementType(*type);
  if (!element) Refuse(name, "holds text, records or other values that are no plain numbers");
  const Hdf5Id space(lib.H5Dget_space(dataset));
  if (lib.H5Sget_simple_extent_type(*space) == H5S_NULL) Refuse(name, "has no shape");
  Extent extent{};
  Extent largest{};
  const int rank =
      Hdf5Checked(lib.H5Sget_simple_extent_dims(*space, extent.data(), largest.data()));
  if (!std::ranges::equal(extent, largest, std::less_equal()))
    Damaged(name, "is larger than it was made to be");
  const Shape shape(extent.begin(), extent.begin() + rank);
  if (storage != H5D_CHUNKED) {
    const hsize_t size = lib.H5Dget_storage_size(dataset);
    if (size > file_size ||
        (size != ByteSize(element->dtype, shape) && (size > 0 || storage == H5D_COMPACT)))
      Damaged(name, "has a size that does not fit its shape");
  }
  ApplyLimits(element->dtype, shape, limits);
  StoredDataset stored{Array(element->dtype, shape), element->order};
  if (stored.array.size() == 0) return stored;
  // An integer may use only some of its bits.
  const Hdf5Id wanted(lib.H5Tcopy(*type));
  if (lib.H5Tget_class(*type) == H5T_INTEGER) {
    if (Hdf5Checked(lib.H5Tget_offset(*type)) + lib.H5Tget_precision(*type) >
        8 * SizeOf(element->dtype))
      Damaged(name, "has more bits than its type holds");
    Hdf5Checked(lib.H5Tset_offset(*wanted, 0));
    Hdf5Checked(lib.H5Tset_precision(*wanted, 8 * SizeOf(element->dtype)));
  }
  if (storage == H5D_CHUNKED)
    stored.chunks = FetchChunks(dataset, *settings, name, stored.array, largest, file_size, limits);
  if (stored.chunks && lib.H5Tequal(*type, *wanted) > 0) return stored;
  stored.chunks.reset();
  // Where nothing was written and no fill value is set, libhdf5 leaves the buffer as it is.
  std::ranges::fill(stored.array.bytes(), std::byte{0});
  Hdf5Checked(
      lib.H5Dread(dataset, *wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored.array.bytes().data()));
  return stored;
}

}  // namespace sureload
