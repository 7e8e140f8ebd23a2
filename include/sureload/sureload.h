#pragma once

// The whole public API.
#include "sureload/errors.h"  // IWYU pragma: export
#include "sureload/loader.h"  // IWYU pragma: export
