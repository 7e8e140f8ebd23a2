// Gives the frame `choice` of a DICOM file, or all of them if that is negative, and none if there
// is no such frame. The facts are "frames", "bits", "signed" and "spare" (bytes after the last
// frame), and 1 for the name of the colours, such as "MONOCHROME1". The arrays are:
//
//   "pixels"      [frames, H, W, C], with the bits that the file does not use as they are
//   "rescale"     [frames, 2], each frame's slope and intercept, if the file has them
//   "jpeg2000 N"  the codestream of frame N, which DCMTK cannot decode, for the room in "pixels"

#include <dcmtk/config/osconfig.h>
#include <dcmtk/dcmdata/dcistrmb.h>
#include <dcmtk/dcmdata/dcpixseq.h>
#include <dcmtk/dcmdata/dcpxitem.h>
#include <dcmtk/dcmdata/dcrledrg.h>
#include <dcmtk/dcmdata/dctk.h>
#include <dcmtk/dcmjpeg/djdecode.h>
#include <dcmtk/dcmjpls/djdecode.h>
#include <dcmtk/oflog/appender.h>
#include <dcmtk/oflog/spi/logevent.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "codecs/byte_view.h"
#include "codecs/plugins/plugin.h"

namespace sureload {
namespace {

namespace logging = dcmtk::log4cplus;

struct Refusal : std::runtime_error {
  Refusal(Reason reason, const std::string& message) : runtime_error(message), reason(reason) {}
  Reason reason;
};

[[noreturn]] void Damaged(const std::string& cause) {
  throw Refusal(Reason::kCorrupt, "DICOM is damaged: " + cause);
}

[[noreturn]] void Unsupported(const std::string& what) {
  throw Refusal(Reason::kUnsupported, "DICOM has " + what + ", which we do not decode");
}

void Require(const OFCondition& result) {
  if (result.bad()) Damaged(result.text());
}

// DCMTK's decoders only log that they have lost pixels. While one of these lives, what its thread
// logs goes to it and is not printed.
class Complaints {
 public:
  Complaints() { current = this; }
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints() { current = nullptr; }

  static inline thread_local Complaints* current = nullptr;
  std::string lost_pixels;
};

class ComplaintAppender : public logging::Appender {
 public:
  ComplaintAppender() = default;
  ComplaintAppender(const ComplaintAppender&) = delete;
  ComplaintAppender& operator=(const ComplaintAppender&) = delete;
  ~ComplaintAppender() override { destructorImpl(); }
  void close() override {}

 protected:
  void append(const logging::spi::InternalLoggingEvent& event) override {
    if (Complaints::current == nullptr) return logging::Logger::getRoot().callAppenders(event);
    const std::string& text = event.getMessage();
    if (text.starts_with("Corrupt JPEG") || text.starts_with("Premature end"))
      Complaints::current->lost_pixels = text;
  }
};

__attribute__((constructor)) void SetUp() {
  logging::Logger logger = logging::Logger::getInstance("dcmtk");
  logger.addAppender(logging::SharedAppenderPtr(new ComplaintAppender));
  logger.setAdditivity(false);
  DJDecoderRegistration::registerCodecs();
  DJLSDecoderRegistration::registerCodecs();
  DcmRLEDecoderRegistration::registerCodecs();
  // Some writers name a syntax with types, and leave the types out.
  dcmAcceptUnexpectedImplicitEncoding.set(OFTrue);
  // Others call the type of a known tag unknown.
  dcmEnableUnknownVRConversion.set(OFTrue);
  // This reads the dictionary of tags.
  dcmDataDict.isDictionaryLoaded();
}

struct Layout {
  std::int64_t frames = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t samples = 1;
  /// The room for one sample.
  std::int64_t bits = 0;
  std::string colors;
  bool planar = false;
  /// The frames that are asked for.
  std::int64_t first = 0;
  std::int64_t count = 0;

  [[nodiscard]] std::int64_t values() const { return rows * columns * samples; }
  [[nodiscard]] std::int64_t item() const { return (bits + 7) / 8; }
};

std::int64_t NumberOf(DcmItem& item, const DcmTagKey& tag, std::int64_t absent) {
  long number = 0;
  if (!item.tagExistsWithValue(tag)) return absent;
  if (item.findAndGetLongInt(tag, number).bad()) Damaged(tag.toString() + " is no number");
  return number;
}

Layout ReadLayout(DcmDataset& data, std::int64_t choice) {
  Layout layout{std::max<std::int64_t>(NumberOf(data, DCM_NumberOfFrames, 1), 1),
                NumberOf(data, DCM_Rows, 0), NumberOf(data, DCM_Columns, 0),
                NumberOf(data, DCM_SamplesPerPixel, 1), NumberOf(data, DCM_BitsAllocated, 0)};
  data.findAndGetOFString(DCM_PhotometricInterpretation, layout.colors);
  layout.planar = layout.samples > 1 && NumberOf(data, DCM_PlanarConfiguration, 0) == 1;
  if (std::min(layout.rows, layout.columns) <= 0 ||
      std::max(layout.rows, layout.columns) > 0xffff || layout.colors.empty())
    Damaged("its header gives no size or no colours");
  if (layout.samples != 1 && layout.samples != 3)
    Unsupported(std::to_string(layout.samples) + " samples in a pixel");
  if (std::ranges::count(std::array{1, 8, 16, 32, 64}, layout.bits) == 0)
    Unsupported("samples of " + std::to_string(layout.bits) + " bits");
  layout.first = std::max<std::int64_t>(choice, 0);
  layout.count = choice < 0 ? layout.frames : (choice < layout.frames ? 1 : 0);
  return layout;
}

std::byte* AllocatePixels(const Layout& layout, bool floats, PluginJob& job) {
  using enum DType;
  const auto types = job.facts["signed"] != 0 ? std::array{kInt8, kInt16, kInt32, kInt64}
                                              : std::array{kUint8, kUint16, kUint32, kUint64};
  DType dtype = types.at(std::countr_zero(static_cast<unsigned>(layout.item())));
  if (floats) dtype = layout.bits == 32 ? kFloat32 : kFloat64;
  return job.allocate("pixels", dtype, {layout.count, layout.rows, layout.columns, layout.samples});
}

void ReadPlainFrames(DcmElement& element, const Layout& layout, PluginJob& job) {
  const bool floats = element.getTag() != DCM_PixelData;
  if (floats && layout.bits != (element.getTag() == DCM_FloatPixelData ? 32 : 64))
    Damaged("its header gives its floats the wrong size");
  // Two pixels in a row then share their chroma, as Y Y Cb Cr.
  const bool halved = layout.colors == "YBR_FULL_422" && layout.samples == 3;
  if (halved && layout.columns % 2 != 0) Unsupported("4:2:2 chroma and an odd width");
  const std::int64_t stored = halved ? layout.values() / 3 * 2 : layout.values();
  const std::int64_t length = element.getLength();
  if (layout.frames > 8 * length / (stored * layout.bits))
    Damaged("it holds fewer pixels than its header gives");
  std::vector<std::byte> bytes(length);
  Require(element.getPartialValue(bytes.data(), 0, length));
  const auto rest = std::span(bytes).subspan((layout.frames * stored * layout.bits + 7) / 8);
  const bool padding = rest.size() <= 1 || (rest.size() <= 256 && AllZeros(AsText(rest)));
  job.facts["spare"] = padding ? 0 : std::ssize(rest);
  std::byte* out = AllocatePixels(layout, floats, job);
  if (out == nullptr || layout.count == 0) return;
  if (layout.bits > 1 && !layout.planar && !halved) {
    std::memcpy(out, &bytes[layout.first * stored * layout.item()],
                layout.count * stored * layout.item());
    return;
  }
  for (std::int64_t i = 0; i < layout.count * layout.values(); ++i, out += layout.item()) {
    const auto [pixel, sample] = std::div(i % layout.values(), layout.samples);
    std::int64_t from = layout.planar ? sample * (stored / 3) + pixel : i % layout.values();
    if (halved) from = pixel / 2 * 4 + (sample == 0 ? pixel % 2 : sample + 1);
    from += (layout.first + i / layout.values()) * stored;
    if (layout.bits == 1) {
      *out = bytes[from / 8] >> (from % 8) & std::byte{1};
    } else {
      std::memcpy(out, &bytes[from * layout.item()], layout.item());
    }
  }
}

struct PackedFrame {
  Uint32 first_fragment = 0;
  std::vector<Bytes> fragments;

  [[nodiscard]] std::vector<std::byte> Join() const {
    std::vector<std::byte> bytes;
    for (const Bytes fragment : fragments)
      bytes.insert(bytes.end(), fragment.begin(), fragment.end());
    return bytes;
  }
};

// Where a frame has several fragments, the next frame is told by its signature.
std::vector<PackedFrame> SplitFrames(DcmPixelSequence& sequence, std::int64_t count) {
  const bool one_each = std::cmp_equal(sequence.card(), count + 1);
  std::vector<PackedFrame> frames;
  DcmObject* item = sequence.nextInContainer(nullptr);
  for (Uint32 number = 1; item != nullptr && (item = sequence.nextInContainer(item)) != nullptr;
       ++number) {
    Uint8* start = nullptr;
    Require(static_cast<DcmPixelItem*>(item)->getUint8Array(start));
    const ByteView fragment{
        std::as_bytes(std::span(start, start != nullptr ? item->getLength() : 0))};
    const bool begins = fragment.Holds(0, "\xff\xd8\xff") ||
                        fragment.Holds(0, "\xff\x4f\xff\x51") || fragment.Holds(4, "jP  ");
    if (frames.empty() || one_each || (begins && count > 1)) frames.push_back({number});
    frames.back().fragments.push_back(fragment.bytes);
  }
  if (std::ssize(frames) != count) Damaged("it holds more or fewer frames than its header gives");
  return frames;
}

// DCMTK believes the header's size, whatever the JPEG or JPEG-LS within says.
void CheckJpeg(Bytes frame, const Layout& layout) {
  const ByteView view{frame, true};
  std::uint64_t at = 2;
  const auto starts_frame = [](std::int64_t marker) {
    return marker == 0xf7 ||
           (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc);
  };
  while (view.U8(at) == 0xff && !starts_frame(view.U8(at + 1)))
    at += view.U8(at + 1) == 0xff ? 1 : 2 + view.U16(at + 2);
  if (view.U8(at) != 0xff || view.U16(at + 5) != layout.rows ||
      view.U16(at + 7) != layout.columns || view.U8(at + 9) != layout.samples)
    Damaged("its JPEG has another size than its header gives");
  if ((view.U8(at + 4) + 7) / 8 != layout.item())
    Unsupported("a JPEG of another depth than its header gives");
}

// Each byte of a pixel has a segment of run lengths, which DCMTK would cut or fill up.
void CheckRunLengths(Bytes frame, const Layout& layout) {
  constexpr std::int64_t kMostSegments = 15;
  const ByteView view{frame};
  const std::int64_t segments = layout.samples * layout.item();
  if (view.U32(0) != segments || segments > kMostSegments || view.U32(4) != 64)
    Damaged("its run lengths have a wrong header");
  for (std::int64_t i = 1; i <= segments; ++i) {
    const std::int64_t end = i < segments ? view.U32(4 * i + 4) : std::ssize(frame);
    std::int64_t at = view.U32(4 * i);
    std::int64_t left = layout.rows * layout.columns;
    while (left > 0 && at < std::min(end, std::ssize(frame))) {
      const std::int64_t code = view.U8(at);
      left -= code < 128 ? code + 1 : (code == 128 ? 0 : 257 - code);
      at += code < 128 ? code + 2 : (code == 128 ? 1 : 2);
    }
    // Writers pad the runs, or what they stand for, to an even size.
    if (left > 0 || left < -1 || at > end || end - at > 3)
      Damaged("its run lengths give more or less than its pixels");
  }
}

void ReadPackedFrames(DcmDataset& data, DcmPixelData& element, Layout& layout, PluginJob& job) {
  const DcmXfer syntax(data.getOriginalXfer());
  const std::string name = syntax.getXferName();
  const bool jpeg2000 = name.find("JPEG 2000") != std::string::npos;
  const bool run_lengths = syntax.getXfer() == EXS_RLELossless;
  if ((!jpeg2000 && !run_lengths && !name.starts_with("JPEG")) || name.starts_with("JPEG XL") ||
      layout.bits == 1)
    Unsupported("frames in " + name);
  DcmPixelSequence* sequence = nullptr;
  Require(element.getEncapsulatedRepresentation(syntax.getXfer(), nullptr, sequence));
  const std::vector<PackedFrame> frames = SplitFrames(*sequence, layout.frames);
  Require(data.putAndInsertUint16(DCM_PlanarConfiguration, 0));
  std::byte* out = AllocatePixels(layout, false, job);
  const std::int64_t size = layout.values() * layout.item();
  for (std::int64_t number = layout.first; number < layout.first + layout.count && out != nullptr;
       ++number) {
    const std::vector<std::byte> packed = frames[number].Join();
    if (jpeg2000) {
      out = job.allocate("jpeg2000 " + std::to_string(number), DType::kBytes, {std::ssize(packed)});
      if (out != nullptr) std::ranges::copy(packed, out);
      continue;
    }
    (run_lengths ? CheckRunLengths : CheckJpeg)(packed, layout);
    if (size > 0xfffffffe) Unsupported("a frame of 4 GiB");
    // It wants room of an even size.
    std::vector<std::byte> plain(size + size % 2);
    Uint32 fragment = frames[number].first_fragment;
    Require(element.getUncompressedFrame(&data, number, fragment, plain.data(), plain.size(),
                                         layout.colors));
    if (!Complaints::current->lost_pixels.empty()) Damaged(Complaints::current->lost_pixels);
    out = std::copy_n(plain.begin(), size, out);
  }
}

// An enhanced image has its rescale in a group for the frame, or in one that all frames share.
DcmItem* FindRescale(DcmDataset& data, std::int64_t frame) {
  for (const auto& [groups, index] : {std::pair(DCM_PerFrameFunctionalGroupsSequence, frame),
                                      std::pair(DCM_SharedFunctionalGroupsSequence, 0L)}) {
    DcmItem* group = nullptr;
    DcmItem* item = nullptr;
    if (data.findAndGetSequenceItem(groups, group, index).good() &&
        group->findAndGetSequenceItem(DCM_PixelValueTransformationSequence, item).good())
      return item;
  }
  return &data;
}

void ReadRescale(DcmDataset& data, const Layout& layout, PluginJob& job) {
  std::vector<double> numbers;
  bool any = false;
  for (std::int64_t frame = layout.first; frame < layout.first + layout.count; ++frame) {
    DcmItem& item = *FindRescale(data, frame);
    if (item.tagExistsWithValue(DCM_ModalityLUTSequence))
      Unsupported("a table in place of a rescale");
    for (const auto& [tag, neutral] :
         {std::pair(DCM_RescaleSlope, 1.0), std::pair(DCM_RescaleIntercept, 0.0)}) {
      OFString text;
      if (DcmElement* element = nullptr; item.findAndGetElement(tag, element).good()) {
        // DCMTK would give the bytes of another type as digits.
        if (!element->isaString()) Unsupported("a rescale that is not written as text");
        element->getOFString(text, 0);
      }
      any |= !text.empty();
      numbers.push_back(neutral);
      // DCMTK's own parser may be off by a bit, and stops at a stray letter.
      const char* end = text.data() + text.size();
      const auto [stop, error] =
          std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, numbers.back());
      if (!text.empty() && (error != std::errc() || stop != end || !std::isfinite(numbers.back())))
        Damaged("its rescale is no number");
    }
  }
  std::byte* out = any ? job.allocate("rescale", DType::kFloat64, {layout.count, 2}) : nullptr;
  if (out != nullptr) std::ranges::copy(std::as_bytes(std::span(numbers)), out);
}

DcmElement& FindPixels(DcmDataset& data) {
  for (const DcmTagKey& tag : {DCM_PixelData, DCM_FloatPixelData, DCM_DoubleFloatPixelData}) {
    if (DcmElement* element = nullptr; data.findAndGetElement(tag, element).good()) return *element;
  }
  // Reports, plans and directories have none, and some programs strip the pixels on purpose.
  throw Refusal(Reason::kUnsupported, "DICOM holds no image");
}

void Decode(PluginJob& job) {
  const Complaints complaints;
  DcmInputBufferStream stream;
  stream.setBuffer(job.file.data(), std::ssize(job.file));
  stream.setEos();
  DcmFileFormat file;
  file.transferInit();
  const OFCondition read = file.read(stream);
  file.transferEnd();
  OFString uid;
  file.getMetaInfo()->findAndGetOFString(DCM_TransferSyntaxUID, uid);
  if (!uid.empty() && DcmXfer(uid.c_str()).getXfer() == EXS_Unknown)
    Unsupported("the transfer syntax " + uid);
  Require(read);
  DcmDataset& data = *file.getDataset();
  DcmElement& element = FindPixels(data);
  Layout layout = ReadLayout(data, job.choice);
  if (DcmXfer(data.getOriginalXfer()).getByteOrder() == EBO_BigEndian && layout.bits > 16)
    Unsupported("samples of over 16 bits, with the highest byte first");
  job.facts = {{"frames", layout.frames},
               {"bits", NumberOf(data, DCM_BitsStored, layout.bits)},
               {"signed", NumberOf(data, DCM_PixelRepresentation, 0)}};
  if (job.facts["bits"] < 1 || job.facts["bits"] > layout.bits)
    Damaged("it uses more bits than a sample has");
  if (element.getLengthField() == DCM_UndefinedLength && element.ident() == EVR_PixelData) {
    ReadPackedFrames(data, static_cast<DcmPixelData&>(element), layout, job);
  } else {
    ReadPlainFrames(element, layout, job);
  }
  job.facts[layout.colors] = 1;
  if (!job.fault && layout.samples == 1) ReadRescale(data, layout, job);
}

}  // namespace
}  // namespace sureload

void SureloadRunPlugin(sureload::PluginJob& job) try {
  sureload::Decode(job);
} catch (const sureload::Refusal& refusal) {
  job.Fail(refusal.reason, refusal.what());
}
