#pragma once

#include "sureload/spec.h"

namespace sureload {

/// Fills in the keys that follow from others: the links between COCO's columns, what masks are
/// padded with, and whether there is a manifest. A log holds the result, so its spec is left as it
/// is. The spec must be valid.
void AddImpliedKeys(Spec& spec);

}  // namespace sureload
