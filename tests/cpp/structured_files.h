#pragma once

#include <map>
#include <string>
#include <vector>

namespace sureload {

/// By ending, the smallest whole files of each format whose structure we follow. Each ends with a
/// byte that its structure needs. tests/cli/test_structure.py has files of real writers.
std::map<std::string, std::vector<std::string>> StructuredFiles();

}  // namespace sureload
