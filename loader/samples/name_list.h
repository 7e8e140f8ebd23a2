#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sureload {

/// The file of `include` or `exclude`: sample names and file paths, one a line.
class NameList {
 public:
  /// Throws SpecError, calling the file `role`.
  NameList(const std::string& path, std::string_view role, const std::string& root);

  bool Lists(std::string_view name, std::span<const std::string> files);
  [[nodiscard]] bool matches_nothing() const;
  /// Call it once all samples have been offered to Lists. Gives a line that has matched nothing,
  /// but for its case, its ending or its folders would match this sample.
  std::optional<std::string> FindNearMiss(std::string_view name,
                                          std::span<const std::string> files);
  /// Of the lines that no call has matched, as in `no sample or file matches 2 lines, such as "a"`.
  /// Empty if there are none.
  [[nodiscard]] std::string DescribeUnmatched() const;

 private:
  [[nodiscard]] std::string Relative(std::string_view entry) const;

  std::string root_;
  // Whether each entry has matched.
  std::unordered_map<std::string, bool> entries_;
  // Those that have not, by their loose forms.
  std::optional<std::unordered_map<std::string, std::string>> unmatched_;
};

}  // namespace sureload
