#include "tools/command/infer/raw_guess.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "values/elements.h"

namespace sureload {
namespace {

constexpr std::size_t kLooked = 8192;
constexpr std::int64_t kMostColumns = 16;

template <typename T>
std::vector<double> Head(const Array& file) {
  const auto values = Scalars<T>(file);
  return {values.begin(), values.begin() + std::min(values.size(), kLooked)};
}

// Other bytes, read as floats, have exponents from all over the range.
bool Plausible(const std::vector<double>& values) {
  const auto sane = std::ranges::count_if(values, [](double value) {
    return value == 0 || std::isnan(value) || (std::fabs(value) > 1e-9 && std::fabs(value) < 1e10);
  });
  return !values.empty() && 100 * sane >= 98 * std::ssize(values);
}

// A column resembles itself more than it does its neighbours, so this is least at the true width.
double Roughness(const std::vector<double>& values, std::size_t width) {
  double sum = 0;
  double count = 0;
  for (std::size_t i = width; i < values.size(); ++i) {
    const double step = std::fabs(std::asinh(values[i]) - std::asinh(values[i - width]));
    sum += std::isfinite(step) ? step : 0;
    ++count;
  }
  return sum / std::max(count, 1.0);
}

template <typename T>
std::optional<RawGuess> GuessAs(const std::vector<Array>& files) {
  std::vector<std::vector<double>> heads;
  std::vector<std::int64_t> counts;
  for (const Array& file : files) {
    if (file.size() % sizeof(T) != 0 || !Plausible(Head<T>(file))) continue;
    // A file that begins with what is no number has a header.
    if (!Plausible({Head<T>(file)[0]})) continue;
    heads.push_back(Head<T>(file));
    counts.push_back(static_cast<std::int64_t>(file.size() / sizeof(T)));
  }
  if (2 * heads.size() <= files.size()) return std::nullopt;
  std::map<std::int64_t, double> roughness;
  for (std::int64_t width = 3; width <= kMostColumns; ++width) {
    if (4 * std::ranges::count_if(counts, [&](std::int64_t count) { return count % width == 0; }) <
        3 * std::ssize(counts))
      continue;
    for (const auto& head : heads) roughness[width] += Roughness(head, width);
  }
  RawGuess guess{DTypeOf<T>()};
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [width, score] : roughness) least = std::min(least, score);
  // Multiples of the true width score about as well as it does.
  for (const auto& [width, score] : roughness) {
    if (!guess.columns && score <= 1.05 * least) guess.columns = width;
    if (guess.columns != width) guess.others.push_back(width);
  }
  return guess;
}

}  // namespace

std::optional<RawGuess> GuessRaw(const std::vector<Array>& files) {
  const auto single = GuessAs<float>(files);
  return single ? single : GuessAs<double>(files);
}

}  // namespace sureload
