#include "loader/syntax/text_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <memory>
#include <system_error>

#include "sureload/errors.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {

std::string ReadWholeFile(const std::string& path, std::string_view role) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string bytes;
  std::array<char, 65536> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw SpecError(fmt::format("{}: cannot read the {}: {}", path, role,
                                std::generic_category().message(errno)));
  }
  return bytes;
}

std::string ReadTextFile(const std::string& path, std::string_view role,
                         const std::string& encoding) {
  std::string bytes = ReadWholeFile(path, role);
  if (!encoding.empty()) {
    auto recoded = Recode(bytes, encoding);
    if (!recoded) throw SpecError(fmt::format("{}: the {} is not valid {}", path, role, encoding));
    bytes = std::move(*recoded);
  }
  auto text = ToUtf8(bytes);
  if (!text) throw SpecError(fmt::format("{}: the {} is not valid UTF-16", path, role));
  std::size_t size = 0;
  bool after_return = false;
  for (const char c : *text) {
    if (c == '\0') {
      const auto line = 1 + std::count(text->data(), text->data() + size, '\n');
      throw SpecError(
          fmt::format("{}:{}: the {} holds a zero byte, so it is not text, or is UTF-16 with no "
                      "byte-order mark; save it as UTF-8 text",
                      path, line, role));
    }
    if (c != '\n' || !after_return) (*text)[size++] = c == '\r' ? '\n' : c;
    after_return = c == '\r';
  }
  text->resize(size);
  // DOS tools end text with Ctrl-Z.
  if (text->ends_with('\x1a')) text->pop_back();
  return std::move(*text);
}

std::vector<std::string> ReadListFile(const std::string& path, std::string_view role) {
  const std::string text = ReadTextFile(path, role);
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    const std::string_view entry = Trim(line);
    if (!entry.empty() && !entry.starts_with('#')) lines.emplace_back(entry);
  }
  return lines;
}

std::string QuoteEntry(std::string_view name) {
  if (PrintableLine(name) == name && Trim(name) == name && name.find_first_of("#\"$") != 0)
    return std::string(name);
  std::string line = "$'";
  for (const unsigned char c : name) {
    const bool plain = c >= ' ' && c < 0x7f && c != '\\' && c != '\'';
    line += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return line + "'";
}

std::string UnquoteEntry(std::string_view line) {
  if (line.size() > 2 && line.starts_with('"') && line.ends_with('"'))
    return std::string(line.substr(1, line.size() - 2));
  if (line.size() < 4 || !line.starts_with("$'") || !line.ends_with('\'')) return std::string(line);
  std::string name;
  for (line = line.substr(2, line.size() - 3); !line.empty();) {
    unsigned char byte = line[0];
    const bool escape =
        line.size() >= 4 && line.starts_with("\\x") &&
        std::from_chars(line.data() + 2, line.data() + 4, byte, 16).ec == std::errc();
    name += static_cast<char>(byte);
    line.remove_prefix(escape ? 4 : 1);
  }
  return name;
}

std::string NormalizePath(std::string_view path, bool backslash_separates) {
  std::string normal;
  normal.reserve(path.size());
  for (const char c : path) {
    if (c != '/' && (c != '\\' || !backslash_separates)) {
      normal += c;
    } else if (normal == "." || normal.ends_with("/.")) {
      normal.pop_back();
    } else if (!normal.ends_with('/') && (!normal.empty() || path[0] != '.')) {
      normal += '/';
    }
  }
  return normal;
}

std::string JoinPath(std::string_view folder, std::string_view path) {
  if (path.starts_with('/') || folder.empty() || (folder == "." && !path.empty()))
    return std::string(path);
  if (path.empty() || path == ".") return std::string(folder);
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", path);
}

}  // namespace sureload
