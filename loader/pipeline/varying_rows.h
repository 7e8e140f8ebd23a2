#pragma once

#include <optional>

#include "loader/checks/field_value.h"
#include "loader/checks/schema.h"

namespace sureload {

/// For a value that cannot be stacked with those of the `usual` layout: a fault to stop the run
/// with, if it is a sound table or list with another number of rows. Rejecting it would drop all
/// the samples that have two objects, say.
std::optional<Fault> FindVaryingRows(const Field& field, const Policy& policy,
                                     const std::optional<Layout>& usual, const FieldValue& value);

}  // namespace sureload
