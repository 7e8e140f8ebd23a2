// Gives the "pixels" of a JP2 file or a bare codestream as [H, W, C], with the facts "bits", and
// "ycc" or "cmyk" for such colours. With a `choice` of 1, a palette's ids are left as they are.

#include <openjpeg.h>

#include <algorithm>
#include <memory>
#include <new>

#include "codecs/libraries/byte_cursor.h"
#include "codecs/plugins/plugin.h"

namespace sureload {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<opj_stream_t> OpenStream(ByteCursor& cursor) {
  constexpr std::size_t kBuffer = 64 << 10;
  Owned<opj_stream_t> stream(opj_stream_create(kBuffer, OPJ_TRUE), opj_stream_destroy);
  if (!stream) throw std::bad_alloc();
  opj_stream_set_user_data(stream.get(), &cursor, nullptr);
  opj_stream_set_user_data_length(stream.get(), cursor.bytes.size());
  opj_stream_set_read_function(stream.get(), [](void* to, OPJ_SIZE_T size, void* from) {
    const std::int64_t count = static_cast<ByteCursor*>(from)->Read(to, size);
    return static_cast<OPJ_SIZE_T>(count > 0 ? count : -1);
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* from) {
    static_cast<ByteCursor*>(from)->Seek(count, SEEK_CUR);
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T to, void* from) -> OPJ_BOOL {
    static_cast<ByteCursor*>(from)->Seek(to, SEEK_SET);
    return OPJ_TRUE;
  });
  return stream;
}

// A component with fewer samples than the first has each of them repeated.
template <typename T>
void Interleave(std::span<const opj_image_comp_t> components, PluginJob& job) {
  const opj_image_comp_t& first = components[0];
  auto* out = reinterpret_cast<T*>(
      job.allocate("pixels", DTypeOf<T>(), {first.h, first.w, std::ssize(components)}));
  if (out == nullptr) return;
  for (const opj_image_comp_t& component : components) {
    T* to = out++;
    const std::size_t across = component.dx / first.dx;
    const std::size_t down = component.dy / first.dy;
    for (std::size_t y = 0; y < first.h; ++y) {
      const OPJ_INT32* row =
          component.data + std::min<std::size_t>(y / down, component.h - 1) * component.w;
      for (std::size_t x = 0; x < first.w; ++x, to += components.size()) {
        *to = static_cast<T>(
            row[std::min<std::size_t>(across == 1 ? x : x / across, component.w - 1)]);
      }
    }
  }
}

void Deliver(const opj_image_t& image, PluginJob& job) {
  const std::span<const opj_image_comp_t> components(image.comps, image.numcomps);
  const opj_image_comp_t& first = components[0];
  for (const opj_image_comp_t& component : components) {
    if (component.data == nullptr || component.w == 0 || component.h == 0)
      return job.Fail(Reason::kCorrupt, "JPEG 2000 is damaged: a component has no samples");
    if (component.prec != first.prec || component.sgnd != first.sgnd ||
        component.dx % first.dx != 0 || component.dy % first.dy != 0)
      return job.Fail(Reason::kUnsupported, "JPEG 2000 has components of unlike depth or spacing");
  }
  // A bare codestream names no colours, but only chroma is ever thinned out.
  const bool thinned = components.size() >= 3 && components[1].dx > first.dx;
  job.facts["bits"] = first.prec;
  job.facts["ycc"] = components.size() >= 3 && (image.color_space == OPJ_CLRSPC_SYCC || thinned);
  job.facts["cmyk"] = image.color_space == OPJ_CLRSPC_CMYK;
  const bool has_sign = first.sgnd != 0;
  if (first.prec <= 8)
    return (has_sign ? Interleave<std::int8_t> : Interleave<std::uint8_t>)(components, job);
  if (first.prec <= 16)
    return (has_sign ? Interleave<std::int16_t> : Interleave<std::uint16_t>)(components, job);
  (has_sign ? Interleave<std::int32_t> : Interleave<std::uint32_t>)(components, job);
}

void NoteError(const char* text, void* job) noexcept {
  std::string cause = text;
  cause.erase(cause.find_last_not_of("\n .") + 1);
  const bool unsupported = cause.find("upport") != std::string::npos;
  static_cast<PluginJob*>(job)->Fail(
      unsupported ? Reason::kUnsupported : Reason::kCorrupt,
      (unsupported ? "JPEG 2000 is of a kind that OpenJPEG does not decode: "
                   : "JPEG 2000 is damaged: ") +
          cause);
}

void Decode(PluginJob& job) {
  ByteCursor cursor{job.file};
  const Owned<opj_stream_t> stream = OpenStream(cursor);
  const bool bare = job.file[0] == std::byte{0xff};
  const Owned<opj_codec_t> codec(opj_create_decompress(bare ? OPJ_CODEC_J2K : OPJ_CODEC_JP2),
                                 opj_destroy_codec);
  if (!codec) throw std::bad_alloc();
  opj_set_error_handler(codec.get(), NoteError, &job);
  opj_dparameters_t settings;
  opj_set_default_decoder_parameters(&settings);
  if (job.choice == 1) settings.flags |= OPJ_DPARAMETERS_IGNORE_PCLR_CMAP_CDEF_FLAG;
  opj_image_t* made = nullptr;
  // It is strict by default. Asking for that would make 2.5.3 drop tile parts that are miscounted.
  const bool opened = opj_setup_decoder(codec.get(), &settings) != 0 &&
                      opj_read_header(stream.get(), codec.get(), &made) != 0;
  const Owned<opj_image_t> image(made, opj_image_destroy);
  if (!opened || opj_decode(codec.get(), stream.get(), image.get()) == 0 ||
      opj_end_decompress(codec.get(), stream.get()) == 0)
    job.Fail(Reason::kCorrupt, "JPEG 2000 is damaged");
  if (!job.fault) return Deliver(*image, job);
  if (job.fault->message.find("Not enough memory") != std::string::npos) throw std::bad_alloc();
}

}  // namespace
}  // namespace sureload

void SureloadRunPlugin(sureload::PluginJob& job) { sureload::Decode(job); }
