// Gives the channels `names` of the part `choice` as the "pixels" [H, W, C]. They must be all
// integers or all floats, and are float16 only if each one is.

#include <ImfChannelList.h>
#include <ImfFrameBuffer.h>
#include <ImfHeader.h>
#include <ImfIO.h>
#include <ImfInputPart.h>
#include <ImfMultiPartInputFile.h>

#include <Iex.h>

#include <algorithm>
#include <new>
#include <utility>

#include "codecs/libraries/byte_cursor.h"
#include "codecs/plugins/plugin.h"

namespace sureload {
namespace {

class MemoryStream : public Imf::IStream {
 public:
  explicit MemoryStream(Bytes file) : IStream("EXR"), cursor_{file} {}

  bool read(char* to, int size) override {
    if (size < 0 || cursor_.Read(to, size) != size) throw Iex::InputExc("it ends early");
    return cursor_.at < cursor_.bytes.size();
  }
  std::uint64_t tellg() override { return cursor_.at; }
  void seekg(std::uint64_t to) override { cursor_.at = to; }

 private:
  ByteCursor cursor_;
};

// It registers the attributes' types, which a fork must not interrupt.
__attribute__((constructor)) void SetUp() { Imf::staticInitialize(); }

void Decode(PluginJob& job) {
  MemoryStream stream(job.file);
  Imf::MultiPartInputFile file(stream, /*numThreads=*/0, /*reconstructChunkOffsetTable=*/false);
  Imf::InputPart part(file, static_cast<int>(job.choice));
  Imf::PixelType type = Imf::UINT;
  for (const std::string& name : job.names)
    type = std::max(type, part.header().channels()[name].type);
  const DType dtype =
      type == Imf::UINT ? DType::kUint32 : (type == Imf::HALF ? DType::kFloat16 : DType::kFloat32);
  const Imath::Box2i& window = part.header().dataWindow();
  const Shape shape = {window.size().y + 1, window.size().x + 1, std::ssize(job.names)};
  std::byte* out = job.allocate("pixels", dtype, shape);
  if (out == nullptr) return;
  const std::size_t item = type == Imf::HALF ? 2 : 4;
  Imf::FrameBuffer buffer;
  for (const std::string& name : job.names) {
    buffer.insert(name,
                  Imf::Slice::Make(type, out, window, item * shape[2], item * shape[2] * shape[1]));
    out += item;
  }
  part.setFrameBuffer(buffer);
  part.readPixels(window.min.y, window.max.y);
}

}  // namespace
}  // namespace sureload

void SureloadRunPlugin(sureload::PluginJob& job) try {
  sureload::Decode(job);
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  // Its messages begin by naming the stream.
  const std::string text = error.what();
  const std::size_t name = text.rfind("\"EXR\". ");
  job.Fail(sureload::Reason::kCorrupt,
           "EXR is damaged: " + (name == std::string::npos ? text : text.substr(name + 7)));
}
