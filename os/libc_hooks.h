#pragma once

#include <string>

namespace sureload {

/// Routes every library's opens, reads, writes and maps of files, and its looks at their status,
/// past the listeners of listener.h. With none, they go straight to the C library. A library that
/// is loaded later is covered when a symbol is looked up in it, or at the next call of this.
/// Returns what could not be covered, or "".
std::string HookLibc();

}  // namespace sureload
