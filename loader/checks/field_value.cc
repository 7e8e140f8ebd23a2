#include "loader/checks/field_value.h"

#include <cstring>

namespace sureload {

std::byte* FieldValue::CopyTo(std::byte* out) const {
  for (const Array& part : parts) {
    const auto bytes = part.bytes();
    if (!bytes.empty() && bytes.data() != out) std::memmove(out, bytes.data(), bytes.size());
    out += bytes.size();
  }
  return out;
}

Array FieldValue::Whole() const {
  if (parts.size() == 1) return parts[0].View(dtype, shape);
  Array whole(dtype, shape);
  CopyTo(whole.bytes().data());
  return whole;
}

}  // namespace sureload
