#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/cpp/fake_storage.h"
#include "tests/cpp/fixtures.h"

namespace sureload {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// The message of the exception of type E that `call` must throw.
template <typename E>
std::string Thrown(const std::function<void()>& call) {
  try {
    call();
  } catch (const E& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

/// Runs loaders over a FakeStorage, with a real folder for tables, manifests and logs.
class LoaderFixture : public ::testing::Test {
 protected:
  static constexpr std::string_view kPoints =
      "fields: {p: {path: '{n}.bin', format: raw, dtype: float32, columns: 2, collate: concat}}\n";

  LoaderFixture();
  ~LoaderFixture() override;

  /// Files "000.bin" and so on, each the one row [i, i]; those in `bad` hold NaN instead.
  void PutPoints(int count, const std::vector<int>& bad = {});
  std::string Write(const std::string& name, std::string_view text);
  /// Indexes the storage as it is now. Returns the spec's line for that.
  std::string Index();

  Spec Parse(std::string_view yaml);
  Loader Make(const Spec& spec, LoaderOptions options = {});
  Loader Make(std::string_view yaml, LoaderOptions options = {}) {
    return Make(Parse(yaml), std::move(options));
  }
  static std::vector<Batch> Drain(Loader& loader);
  std::vector<Batch> Load(std::string_view yaml, LoaderOptions options = {});
  /// Each record as "event reason path".
  std::vector<std::string> Events();

  std::string folder_;
  std::shared_ptr<FakeStorage> storage_ = std::make_shared<FakeStorage>();
  std::vector<Record> records_;
  std::string messages_;
};

}  // namespace sureload
