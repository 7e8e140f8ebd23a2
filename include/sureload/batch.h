#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/array.h"
#include "sureload/export.h"

namespace sureload {

/// One step's samples. It owns its arrays, which are writable and may outlive it and the loader.
struct SURELOAD_API Batch {
  struct Entry {
    std::string name;
    /// Under `collate: list`, `list` holds an array per sample; otherwise `array` holds them all.
    bool is_list = false;
    Array array;
    std::vector<Array> list;
  };

  std::int64_t epoch = 0;
  std::int64_t step = 0;
  /// Per delivered sample. Leave those flagged as padding out of evaluation metrics.
  std::vector<std::int64_t> ids;
  std::vector<bool> replaced;
  std::vector<bool> padding;
  /// In the spec's order, with `<field>_offsets` or `<field>_lengths` after their field.
  std::vector<Entry> entries;

  /// Both throw SpecError if there is no such entry, or it is of the other kind.
  [[nodiscard]] const Array& operator[](std::string_view name) const;
  [[nodiscard]] const std::vector<Array>& list(std::string_view name) const;

  /// 16 hex digits over every entry's name, dtype, shape and contents.
  [[nodiscard]] std::string Digest() const;
};

}  // namespace sureload
