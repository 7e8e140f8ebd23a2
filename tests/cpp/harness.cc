#include "tests/cpp/harness.h"

#include <fmt/core.h>
#include <png.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>

// clang-format off
#include <jpeglib.h>
// clang-format on

#include "loader/io/manifest.h"
#include "loader/values/hash.h"
#include "loader/values/random.h"

namespace sureload {

Array FileOf(std::string_view bytes) {
  Array file(DType::kBytes, {std::ssize(bytes)});
  bytes.copy(reinterpret_cast<char*>(file.bytes().data()), bytes.size());
  return file;
}

std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr,
                                   fortran ? "True" : "False", shape);
  header.resize(118, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + data;
}

Array Picture(int height, int width, int channels) {
  Array picture(DType::kUint8, {height, width, channels});
  Random random(height * 1000 + width);
  int i = 0;
  for (std::uint8_t& value : picture.values<std::uint8_t>())
    value = (i++ * 7 / width + random.Below(60)) % 256;
  return picture;
}

std::string EncodeJpeg(const Array& picture, bool progressive, int subsampling) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* out = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &out, &size);
  info.image_height = picture.shape()[0];
  info.image_width = picture.shape()[1];
  info.input_components = static_cast<int>(picture.shape()[2]);
  info.in_color_space = info.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = subsampling;
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    JSAMPROW row =
        &picture.values<JSAMPLE>()[picture.size() / info.image_height * info.next_scanline];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string bytes(reinterpret_cast<char*>(out), size);
  std::free(out);
  return bytes;
}

std::string EncodePng(const Array& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.shape()[1]),
                  .height = static_cast<png_uint_32>(picture.shape()[0]),
                  .format = static_cast<png_uint_32>(picture.shape()[2] - 1)};
  std::string bytes(2 * picture.size() + 1024, '\0');
  std::size_t size = bytes.size();
  EXPECT_EQ(
      png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.bytes().data(), 0, nullptr),
      1);
  return bytes.substr(0, size);
}

LoaderFixture::LoaderFixture()
    : folder_(std::filesystem::temp_directory_path() / "sureload-test-XXXXXX") {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
}

LoaderFixture::~LoaderFixture() {
  storage_->ReleaseHungReads();
  std::filesystem::remove_all(folder_);
}

void LoaderFixture::PutPoints(int count, const std::vector<int>& bad) {
  for (int i = 0; i < count; ++i) {
    const float value = std::ranges::count(bad, i) > 0 ? NAN : static_cast<float>(i);
    storage_->Put(fmt::format("{:03}.bin", i), BytesOf<float>({value, value}));
  }
}

std::string LoaderFixture::Write(const std::string& name, std::string_view text) {
  std::string path = folder_ + "/" + name;
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

std::string LoaderFixture::Index() {
  Manifest manifest;
  for (const auto& [path, bytes] : storage_->files())
    manifest.Add(path, {bytes.size(), Hash(bytes), true});
  manifest.Write(folder_ + "/manifest");
  return "manifest: manifest\n";
}

Spec LoaderFixture::Parse(std::string_view yaml) {
  Spec spec = Spec::FromYaml(yaml, folder_);
  spec.root = "/data";
  spec.io.backoff = 0.0001;
  return spec;
}

Loader LoaderFixture::Make(const Spec& spec, LoaderOptions options) {
  options.file_system = storage_;
  if (options.log == LoaderOptions().log) options.log.clear();
  options.on_record = [this](const Record& record) { records_.push_back(record); };
  options.on_message = [this](Severity, const std::string& message) {
    messages_ += message + "\n";
  };
  return Loader(spec, options);
}

std::vector<Batch> LoaderFixture::Drain(Loader& loader) {
  std::vector<Batch> batches;
  while (auto batch = loader.Next()) batches.push_back(*batch);
  return batches;
}

std::vector<Batch> LoaderFixture::Load(std::string_view yaml, LoaderOptions options) {
  Loader loader = Make(yaml, std::move(options));
  return Drain(loader);
}

std::vector<std::string> LoaderFixture::Events() {
  std::vector<std::string> events;
  for (const Record& record : records_)
    events.push_back(
        fmt::format("{} {} {}", Name(record.event), Name(record.fault.reason), record.path));
  return events;
}

}  // namespace sureload
