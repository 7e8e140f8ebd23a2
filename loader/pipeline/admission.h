#pragma once

#include "loader/pipeline/dataset.h"

namespace sureload {

/// For a dataset that a program is about to train on. Throws SpecError if the spec and the listing
/// alone show a doubt, or if an earlier loader numbers its classes differently. So that the user
/// can mend everything at once, the error then also has what the voters show.
void Admit(Dataset& dataset);

}  // namespace sureload
