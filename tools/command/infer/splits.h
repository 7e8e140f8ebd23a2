#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/command/infer/file_name.h"

namespace sureload {

/// "train", "val" or "test" if the name has such a word, as "train2017" and "validation" do; else
/// "".
std::string_view SplitNamedBy(std::string_view name);

/// For each split that the folders or the files' names show, its files. With
/// fewer than two splits, all files under "".
std::map<std::string, std::vector<FileName>> DivideIntoSplits(const std::vector<FileName>& files);

}  // namespace sureload
