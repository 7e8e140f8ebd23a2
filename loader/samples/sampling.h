#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "loader/policy/plan.h"
#include "loader/samples/table.h"
#include "sureload/spec.h"

// A spec's `split` and `weights`. Both throw SpecError.

namespace sureload {

/// Takes from `rows` those of other parts.
void ApplySplit(const Spec& spec, const Table& table,
                const std::function<std::string(std::uint32_t)>& name_of,
                std::vector<std::uint32_t>& rows);

/// Null if the spec has none.
std::shared_ptr<Flat<double>> SumWeights(const Spec& spec, const Table& table,
                                         const std::vector<std::uint32_t>& rows);

}  // namespace sureload
