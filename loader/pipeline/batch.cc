#include "sureload/batch.h"

#include <fmt/core.h>

#include "sureload/errors.h"
#include "values/elements.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

const Batch::Entry& Find(const Batch& batch, std::string_view name, bool list) {
  std::vector<std::string_view> names;
  for (const Batch::Entry& entry : batch.entries) {
    names.push_back(entry.name);
    if (entry.name != name) continue;
    if (entry.is_list == list) return entry;
    throw SpecError(fmt::format("\"{}\" is {}", name,
                                list ? "one array; use operator[]" : "a list; use list()"));
  }
  throw SpecError(fmt::format("the batch has no \"{}\"; {}", name, Suggest(name, names)));
}

}  // namespace

const Array& Batch::operator[](std::string_view name) const {
  return Find(*this, name, false).array;
}

const std::vector<Array>& Batch::list(std::string_view name) const {
  return Find(*this, name, true).list;
}

std::string Batch::Digest() const {
  Hasher hasher;
  for (const Entry& entry : entries) {
    for (const Array& array : entry.is_list ? std::span(entry.list) : std::span(&entry.array, 1)) {
      hasher.Add(
          fmt::format("{} {} {}\n", entry.name, Name(array.dtype()), ToString(array.shape())));
      hasher.Add(array.bytes());
    }
  }
  return Hex(hasher.digest());
}

}  // namespace sureload
