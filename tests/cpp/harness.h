#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/cpp/fake_storage.h"

namespace sureload {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::vector<T> Values(const Array& array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

template <typename T>
Array ArrayOf(const std::vector<T>& values, const Shape& shape) {
  Array array(DTypeOf<T>(), shape);
  std::ranges::copy(values, array.values<T>().begin());
  return array;
}

Array FileOf(std::string_view bytes);
std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false);
/// A noisy picture, [height, width, channels].
Array Picture(int height, int width, int channels);
std::string EncodeJpeg(const Array& picture, bool progressive = false, int subsampling = 2);
std::string EncodePng(const Array& picture);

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
