#pragma once

#define H5_USE_110_API
#include <hdf5.h>

#include <mutex>
#include <utility>

#include "codecs/libraries/readers.h"
#include "os/optional_library.h"

namespace sureload {

/// Call none of these without holding an Hdf5Lock.
struct LibHdf5 {
  LibHdf5();

  SharedLibrary library = LoadLibrary(kHdf5Library);
  SURELOAD_FUNCTION(H5allocate_memory);
  SURELOAD_FUNCTION(H5dont_atexit);
  SURELOAD_FUNCTION(H5free_memory);
  SURELOAD_FUNCTION(H5open);
  SURELOAD_FUNCTION(H5Dget_chunk_storage_size);
  SURELOAD_FUNCTION(H5Dget_create_plist);
  SURELOAD_FUNCTION(H5Dget_space);
  SURELOAD_FUNCTION(H5Dget_storage_size);
  SURELOAD_FUNCTION(H5Dget_type);
  SURELOAD_FUNCTION(H5Dread);
  SURELOAD_FUNCTION(H5Dread_chunk);
  SURELOAD_FUNCTION(H5Eset_auto2);
  SURELOAD_FUNCTION(H5Ewalk2);
  SURELOAD_FUNCTION(H5Fopen);
  SURELOAD_FUNCTION(H5Idec_ref);
  SURELOAD_FUNCTION(H5Iget_type);
  SURELOAD_FUNCTION(H5Lget_info);
  SURELOAD_FUNCTION(H5Lget_val);
  SURELOAD_FUNCTION(H5Lvisit);
  SURELOAD_FUNCTION(H5Oopen);
  SURELOAD_FUNCTION(H5Pcreate);
  SURELOAD_FUNCTION(H5Pget_chunk);
  SURELOAD_FUNCTION(H5Pget_chunk_opts);
  SURELOAD_FUNCTION(H5Pget_external_count);
  SURELOAD_FUNCTION(H5Pget_filter2);
  SURELOAD_FUNCTION(H5Pget_layout);
  SURELOAD_FUNCTION(H5Pget_nfilters);
  SURELOAD_FUNCTION(H5Pset_fapl_core);
  SURELOAD_FUNCTION(H5Pset_file_image);
  SURELOAD_FUNCTION(H5Pset_file_image_callbacks);
  SURELOAD_FUNCTION(H5Screate);
  SURELOAD_FUNCTION(H5Sget_simple_extent_dims);
  SURELOAD_FUNCTION(H5Sget_simple_extent_type);
  SURELOAD_FUNCTION(H5Sselect_elements);
  SURELOAD_FUNCTION(H5Tcopy);
  SURELOAD_FUNCTION(H5Tequal);
  SURELOAD_FUNCTION(H5Tget_class);
  SURELOAD_FUNCTION(H5Tget_fields);
  SURELOAD_FUNCTION(H5Tget_member_index);
  SURELOAD_FUNCTION(H5Tget_member_offset);
  SURELOAD_FUNCTION(H5Tget_member_type);
  SURELOAD_FUNCTION(H5Tget_nmembers);
  SURELOAD_FUNCTION(H5Tget_offset);
  SURELOAD_FUNCTION(H5Tget_order);
  SURELOAD_FUNCTION(H5Tget_precision);
  SURELOAD_FUNCTION(H5Tget_sign);
  SURELOAD_FUNCTION(H5Tget_size);
  SURELOAD_FUNCTION(H5Tget_super);
  SURELOAD_FUNCTION(H5Tset_offset);
  SURELOAD_FUNCTION(H5Tset_precision);
  SURELOAD_FUNCTION(H5Zfilter_avail);
  SURELOAD_FUNCTION(H5Zregister);
  const hid_t* file_access = library.Find<const hid_t>("H5P_CLS_FILE_ACCESS_ID_g");
};

inline const LibHdf5& Hdf5() { return OptionalLibrary<LibHdf5>(); }

/// libhdf5 is not thread-safe. This also keeps it from printing its errors.
class Hdf5Lock {
 public:
  Hdf5Lock() { library_.H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

 private:
  const LibHdf5& library_ = Hdf5();
  std::scoped_lock<std::mutex> lock_{ForkLocks::Get().library_state};
};

/// Ends the reading of one array, or of the file.
class Hdf5Failure : public std::exception {
 public:
  explicit Hdf5Failure(Fault fault) : fault(std::make_shared<Fault>(std::move(fault))) {}

  std::shared_ptr<const Fault> fault;
};

/// The error of the last call.
Fault LastHdf5Fault();

/// Throws Hdf5Failure for a call's negative result.
template <typename T>
T Hdf5Checked(T result) {
  if (result < 0) throw Hdf5Failure(LastHdf5Fault());
  return result;
}

/// Owns what a call has opened.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id) : id_(Hdf5Checked(id)) {}
  Hdf5Id(const Hdf5Id&) = delete;
  Hdf5Id& operator=(const Hdf5Id&) = delete;
  ~Hdf5Id() { library_.H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  const LibHdf5& library_ = Hdf5();
  hid_t id_;
};

}  // namespace sureload
