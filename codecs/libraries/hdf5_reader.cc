#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "codecs/formats/hdf5_structure.h"
#include "codecs/libraries/hdf5_dataset.h"
#include "codecs/named_arrays.h"
#include "codecs/stored_array.h"
#include "values/text.h"

namespace sureload {
namespace {

// With these, libhdf5 reads the caller's bytes where it would copy them twice.
H5FD_file_image_callbacks_t LendImage(Bytes file) {
  using Operation = H5FD_file_image_op_t;
  return {
      .image_malloc = [](std::size_t, Operation, void* image) { return image; },
      .image_memcpy = [](void* to, const void*, std::size_t, Operation, void*) { return to; },
      .image_realloc = [](void*, std::size_t, Operation, void*) -> void* { return nullptr; },
      .image_free = [](void*, Operation, void*) { return herr_t{0}; },
      .udata_copy = [](void* image) { return image; },
      .udata_free = [](void*) { return herr_t{0}; },
      .udata = const_cast<std::byte*>(file.data()),
  };
}

/// Takes the lock for each call. All throw Hdf5Failure.
class Hdf5File {
 public:
  Hdf5File(Bytes bytes, std::uint64_t superblock)
      : size_(bytes.size()), structure_(bytes, superblock) {
    Require(structure_.FindDamage(structure_.root()));
    const Hdf5Lock lock;
    const Hdf5Id access(lib_.H5Pcreate(*lib_.file_access));
    H5FD_file_image_callbacks_t image = LendImage(bytes);
    Hdf5Checked(lib_.H5Pset_fapl_core(*access, 1, false));
    Hdf5Checked(lib_.H5Pset_file_image_callbacks(*access, &image));
    Hdf5Checked(lib_.H5Pset_file_image(*access, image.udata, bytes.size()));
    // Open files of one name count as the same, and no real file may have that name.
    static std::uint64_t opened = 0;
    constexpr unsigned kReadOnly = 0;
    file_.emplace(lib_.H5Fopen(fmt::format("/dev/null/{}", ++opened).c_str(), kReadOnly, *access));
  }
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File() {
    const std::scoped_lock lock(ForkLocks::Get().library_state);
    file_.reset();
  }

  [[nodiscard]] std::vector<std::string> ListDatasets() {
    const Hdf5Lock lock;
    struct Listing {
      Hdf5Structure& structure;
      std::vector<std::string> names;
      std::optional<Fault> damage;
    } listing{structure_};
    // libhdf5 calls this for each link before it follows it.
    const auto note = [](hid_t, const char* name, const H5L_info_t* link, void* to) noexcept {
      auto& [structure, names, damage] = *static_cast<Listing*>(to);
      if (link->type != H5L_TYPE_HARD) return herr_t{0};
      names.emplace_back(name);
      damage = structure.FindDamage(link->u.address);
      return herr_t{damage ? 1 : 0};
    };
    Hdf5Checked(lib_.H5Lvisit(**file_, H5_INDEX_NAME, H5_ITER_INC, note, &listing));
    Require(listing.damage);
    std::vector<std::string> names = std::move(listing.names);
    std::erase_if(names, [&](const std::string& name) {
      return lib_.H5Iget_type(*Hdf5Id(lib_.H5Oopen(**file_, name.c_str(), H5P_DEFAULT))) !=
             H5I_DATASET;
    });
    return names;
  }

  /// Nothing if no dataset opens by that name.
  [[nodiscard]] std::optional<StoredDataset> Fetch(const std::string& name, const Limits& limits) {
    const Hdf5Lock lock;
    int soft_links = 0;
    const std::optional<std::string> path = Follow("", name, soft_links);
    const hid_t id = path ? lib_.H5Oopen(**file_, path->c_str(), H5P_DEFAULT) : -1;
    if (id < 0) return std::nullopt;
    const Hdf5Id object(id);
    if (lib_.H5Iget_type(id) != H5I_DATASET) return std::nullopt;
    return FetchDataset(id, name, size_, limits);
  }

 private:
  static void Require(const std::optional<Fault>& damage) {
    if (damage) throw Hdf5Failure(*damage);
  }

  // Goes from the group `at` along `way`, and looks for damage in each object before libhdf5 opens
  // it. Gives the path by hard links alone, or nothing if the way leads nowhere.
  std::optional<std::string> Follow(std::string at, const std::string& way, int& soft_links) {
    constexpr int kMostSoftLinks = 16;
    if (way.starts_with('/')) at.clear();
    for (const std::string_view step : Split(way, '/')) {
      if (step.empty() || step == ".") continue;
      const std::string next = fmt::format("{}/{}", at, step);
      H5L_info_t link{};
      if (lib_.H5Lget_info(**file_, next.c_str(), &link, H5P_DEFAULT) < 0) return std::nullopt;
      if (link.type == H5L_TYPE_HARD) {
        Require(structure_.FindDamage(link.u.address));
        at = next;
        continue;
      }
      if (link.type != H5L_TYPE_SOFT) {
        throw Hdf5Failure(
            {Reason::kUnsupported,
             fmt::format(
                 "HDF5 has \"{}\" only as a link to another file; name that one in the spec",
                 next.substr(1))});
      }
      std::vector<char> target(link.u.val_size + 1);
      Hdf5Checked(
          lib_.H5Lget_val(**file_, next.c_str(), target.data(), link.u.val_size, H5P_DEFAULT));
      const auto reached =
          ++soft_links > kMostSoftLinks ? std::nullopt : Follow(at, target.data(), soft_links);
      if (!reached) return std::nullopt;
      at = *reached;
    }
    return at;
  }

  const LibHdf5& lib_ = Hdf5();
  std::uint64_t size_;
  Hdf5Structure structure_;
  std::optional<Hdf5Id> file_;
};

// The file is listed only if the key opens nothing, since it may hold a great many datasets.
Result<Array> ReadDataset(Hdf5File& file, const std::string& key, const Limits& limits) try {
  std::optional<StoredDataset> stored = key.empty() ? std::nullopt : file.Fetch(key, limits);
  if (!stored) {
    const std::vector<std::string> names = file.ListDatasets();
    const Result<std::size_t> place = FindArray("HDF5", names, key);
    if (!place.ok()) return place.fault();
    stored = file.Fetch(names[place.value()], limits);
  }
  if (!stored)
    return Fault{Reason::kCorrupt,
                 fmt::format("HDF5 is damaged: it lists \"{}\", which does not open", key)};
  if (stored->chunks) {
    if (auto fault = AssembleChunks(*stored->chunks, stored->array)) return *fault;
  }
  ToNativeOrder(stored->array, stored->order);
  return stored->array;
} catch (const Hdf5Failure& failure) {
  return *failure.fault;
}

}  // namespace

Decoded ReadHdf5(Bytes file, std::uint64_t superblock, const DecodeRequest& request) try {
  Hdf5File opened(file, superblock);
  if (request.every_key) {
    const std::vector<std::string> names = opened.ListDatasets();
    return DecodeArrays("HDF5", names, request, [&](std::size_t place, const Limits& limits) {
      return ReadDataset(opened, names[place], limits);
    });
  }
  Decoded decoded;
  for (const Field* field : request.fields)
    decoded.arrays.push_back({field->key, ReadDataset(opened, field->key, request.limits)});
  return decoded;
} catch (const Hdf5Failure& failure) {
  return Decoded::Only(*failure.fault);
}

}  // namespace sureload
