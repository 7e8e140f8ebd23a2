#include "codecs/file_name.h"

#include "values/text.h"

namespace sureload {

std::string EndingOf(std::string_view path) {
  const std::size_t mark = path.find_last_of("./");
  return mark == std::string_view::npos || path[mark] == '/' ? "" : Lower(path.substr(mark + 1));
}

bool NamesCompressedFile(std::string_view path) {
  const std::string ending = EndingOf(path);
  return ending == "gz" || ending == "zst";
}

bool NamesRawFile(std::string_view path) {
  const std::string ending = EndingOf(path);
  return ending == "bin" || ending == "raw";
}

std::string_view WithoutCompression(std::string_view path) {
  return NamesCompressedFile(path) ? path.substr(0, path.rfind('.')) : path;
}

}  // namespace sureload
