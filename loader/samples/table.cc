#include "loader/samples/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "values/text.h"

namespace sureload {
namespace {

std::string PlainHeader(std::string_view name) {
  std::string text = Lower(Trim(name));
  std::erase_if(text, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return text;
}

}  // namespace

int Table::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

std::string Table::Where(std::size_t row) const {
  return lines.empty() ? fmt::format("{}[{}]", source, row)
                       : fmt::format("{}:{}", source, lines[row]);
}

HeaderIndex::HeaderIndex(std::span<const std::string> headers) {
  for (std::size_t i = 0; i < headers.size(); ++i) {
    exact_.emplace(headers[i], i);
    plain_.try_emplace(PlainHeader(headers[i]), i);
  }
}

std::optional<std::size_t> HeaderIndex::Find(const std::string& wanted) const {
  if (exact_.contains(wanted)) return exact_.lower_bound(wanted)->second;
  const auto found = plain_.find(PlainHeader(wanted));
  return found == plain_.end() ? std::nullopt : std::optional(found->second);
}

std::string PackArray(const Array& array) {
  std::string packed = {static_cast<char>(array.dtype()), static_cast<char>(array.shape().size())};
  packed += AsText(std::as_bytes(std::span(array.shape())));
  return packed += array.text();
}

Array UnpackArray(std::string_view packed) {
  Shape shape(static_cast<unsigned char>(packed[1]));
  const std::size_t shape_size = shape.size() * sizeof(std::int64_t);
  packed.copy(reinterpret_cast<char*>(shape.data()), shape_size, 2);
  Array array(static_cast<DType>(packed[0]), shape);
  packed.copy(reinterpret_cast<char*>(array.bytes().data()), array.bytes().size(), 2 + shape_size);
  return array;
}

}  // namespace sureload
