#pragma once

#include <string>

namespace sureload {

/// Routes every library's opens, reads and looks at files' status past the thread's FileListener.
/// With none, they go straight to the C library. Libraries that Python loads later are covered as
/// it loads them, and others at the next call of this. Returns what could not be covered, or "".
std::string HookLibc();

}  // namespace sureload
