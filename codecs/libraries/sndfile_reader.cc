#include <fmt/core.h>
#include <sndfile.h>

#include <algorithm>

#include "codecs/libraries/byte_cursor.h"
#include "codecs/libraries/readers.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

struct LibSndfile {
  SharedLibrary library = LoadLibrary(kSndfileLibrary);
  SURELOAD_FUNCTION(sf_close);
  SURELOAD_FUNCTION(sf_error);
  SURELOAD_FUNCTION(sf_open_virtual);
  SURELOAD_FUNCTION(sf_readf_float);
  SURELOAD_FUNCTION(sf_strerror);
};

SF_VIRTUAL_IO CursorCalls() {
  return {
      .get_filelen = [](void* at) -> sf_count_t {
        return std::ssize(static_cast<ByteCursor*>(at)->bytes);
      },
      .seek =
          [](sf_count_t offset, int whence, void* at) {
            return static_cast<sf_count_t>(static_cast<ByteCursor*>(at)->Seek(offset, whence));
          },
      .read = [](void* to, sf_count_t size, void* at) -> sf_count_t {
        return static_cast<ByteCursor*>(at)->Read(to, size);
      },
      .tell = [](void* at) { return static_cast<sf_count_t>(static_cast<ByteCursor*>(at)->at); },
  };
}

Result<Array> ReadFrames(SNDFILE* sound, const SF_INFO& info, std::string_view format,
                         std::int64_t file_size, const Limits& limits) {
  const auto& lib = OptionalLibrary<LibSndfile>();
  // A writer that streams leaves the length out.
  const bool counted = info.frames != SF_COUNT_MAX;
  Array frames(DType::kFloat32, {0, info.channels});
  std::int64_t filled = 0;
  // The count may be damaged, so room beyond the usual for a file of this size is made as it fills.
  for (std::int64_t room =
           std::max<std::int64_t>((counted ? 16 : 1) * file_size / info.channels, 1 << 16);
       ; room *= 2) {
    room = std::min<std::int64_t>(room, info.frames);
    if (auto fault = CheckDecodedSize(DType::kFloat32, {room, info.channels}, limits))
      return *fault;
    const Array larger(DType::kFloat32, {room, info.channels});
    std::ranges::copy(frames.bytes(), larger.bytes().begin());
    frames = larger;
    filled += lib.sf_readf_float(sound, frames.values<float>().data() + filled * info.channels,
                                 room - filled);
    if (lib.sf_error(sound) != SF_ERR_NO_ERROR)
      return Fault{Reason::kCorrupt,
                   fmt::format("{} is damaged or cut short: {}", format, lib.sf_strerror(sound))};
    if (filled < room || room == info.frames) break;
  }
  if (counted && filled < info.frames)
    return Fault{Reason::kTruncated,
                 fmt::format("{} ends after {} of {} frames", format, filled, info.frames)};
  if (filled == 0)
    return Fault{
        .reason = Reason::kEmpty,
        .message = fmt::format("{} holds no frames, or its writer never counted them", format),
        .remains = frames.View(DType::kFloat32, {0, info.channels})};
  return frames.View(DType::kFloat32, {filled, info.channels});
}

}  // namespace

Decoded ReadSound(Bytes file, std::string_view format, Reason refusal,
                  const DecodeRequest& request) {
  const auto& lib = OptionalLibrary<LibSndfile>();
  ByteCursor cursor{file};
  SF_VIRTUAL_IO calls = CursorCalls();
  SF_INFO info{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound(nullptr, lib.sf_close);
  {
    // The cause of a failed open is kept in a global.
    const std::scoped_lock lock(ForkLocks::Get().library_state);
    sound.reset(lib.sf_open_virtual(&calls, SFM_READ, &info, &cursor));
    if (!sound)
      return Decoded::Only(Fault{
          refusal, fmt::format("{} cannot be decoded: {}", format, lib.sf_strerror(nullptr))});
  }
  Decoded decoded{.scrutiny = Scrutiny::kStructure, .traits = {.rate = info.samplerate}};
  std::optional<Result<Array>> frames;
  for (const Field* field : request.fields) {
    if (field->key == "rate") {
      const Array rate(DType::kInt64, {});
      rate.values<std::int64_t>()[0] = info.samplerate;
      decoded.arrays.push_back({field->key, rate});
    } else if (field->key.empty()) {
      if (!frames) frames = ReadFrames(sound.get(), info, format, std::ssize(file), request.limits);
      decoded.arrays.push_back({"", *frames});
      decoded.scrutiny = Scrutiny::kValues;
    } else {
      decoded.arrays.push_back(
          {field->key,
           Fault{Reason::kMissing,
                 fmt::format("{} has no \"{}\"; `key: rate` gives the rate, and no key the sound",
                             format, field->key)}});
    }
  }
  return decoded;
}

}  // namespace sureload
