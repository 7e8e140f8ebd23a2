#pragma once

/// Marks what the shared library exports. Everything else is hidden and may change.
#define SURELOAD_API __attribute__((visibility("default")))
