#include "loader/samples/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "values/text.h"

namespace sureload {

int Table::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

std::string Table::Where(std::size_t row) const {
  return lines.empty() ? fmt::format("{}[{}]", source, row)
                       : fmt::format("{}:{}", source, lines[row]);
}

std::optional<std::size_t> MatchColumn(std::span<const std::string> headers,
                                       std::string_view wanted) {
  const auto plain = [](std::string_view name) {
    std::string text = Lower(Trim(name));
    std::erase_if(text, [](char c) { return c == ' ' || c == '_' || c == '-'; });
    return text;
  };
  auto found = std::ranges::find(headers, wanted);
  if (found == headers.end()) found = std::ranges::find(headers, plain(wanted), plain);
  if (found == headers.end()) return std::nullopt;
  return found - headers.begin();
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
