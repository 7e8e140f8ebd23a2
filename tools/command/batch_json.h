#pragma once

#include <nlohmann/json.hpp>

#include "sureload/batch.h"

namespace sureload {

/// What `load --json` prints for a batch, and `explain --json` begins with.
inline nlohmann::ordered_json BatchJson(const Batch& batch) {
  nlohmann::ordered_json shapes;
  for (const Batch::Entry& entry : batch.entries) {
    if (!entry.is_list) shapes[entry.name] = entry.array.shape();
    for (const Array& array : entry.list) shapes[entry.name].push_back(array.shape());
  }
  return {{"epoch", batch.epoch},       {"step", batch.step},       {"ids", batch.ids},
          {"replaced", batch.replaced}, {"padding", batch.padding}, {"shapes", shapes},
          {"digest", batch.Digest()}};
}

}  // namespace sureload
