#pragma once

#include <string>
#include <string_view>
#include <vector>

// The small local files that go with a spec, as people and their editors save them.

namespace sureload {

/// The file's bytes. Throws SpecError, calling the file `role`, as in "sample table".
std::string ReadWholeFile(const std::string& path, std::string_view role);

/// The same as UTF-8 with "\n" line ends and no byte-order mark. UTF-16 is converted, as is
/// an `encoding` that iconv knows.
std::string ReadTextFile(const std::string& path, std::string_view role,
                         const std::string& encoding = "");

/// Its lines, trimmed, without the blank ones and those that start with '#'.
std::vector<std::string> ReadListFile(const std::string& path, std::string_view role);

/// A name as a line of an exclude list, and back. One that a plain line cannot hold, or that would
/// upset a terminal, is written as a shell writes it: $'a\x0ab'. Double quotes are read too.
std::string QuoteEntry(std::string_view name);
std::string UnquoteEntry(std::string_view line);

inline bool IsRemote(std::string_view path) { return path.find("://") != std::string_view::npos; }

/// With forward slashes, and without "./" and doubled slashes. Without `backslash_separates`, a
/// backslash is a part of a name.
std::string NormalizePath(std::string_view path, bool backslash_separates = true);

/// `path` as seen from `folder`; absolute paths stay as they are.
std::string JoinPath(std::string_view folder, std::string_view path);

}  // namespace sureload
