#include "tests/fuzz/targets.h"

#include <fmt/format.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "codecs/exif.h"
#include "codecs/formats/hdf5_structure.h"
#include "codecs/formats/jpeg.h"
#include "codecs/formats/png_fast.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "loader/io/block_sums.h"
#include "loader/io/manifest.h"
#include "loader/log/json_line.h"
#include "loader/log/log_reader.h"
#include "loader/log/past_step.h"
#include "loader/samples/coco.h"
#include "loader/samples/source.h"
#include "loader/spec/describe.h"
#include "loader/storage/inflating_file.h"
#include "loader/storage/tar.h"
#include "loader/syntax/text_file.h"
#include "loader/transforms/transformer.h"
#include "os/descriptor.h"
#include "sureload/errors.h"
#include "sureload/progress.h"
#include "tests/cpp/fixtures.h"
#include "tests/cpp/structured_files.h"
#include "values/hash.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

constexpr Limits kLimits = {.decoded_bytes = 1 << 22, .pixels = 1 << 20};

void Require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// A SpecError is the right answer to most inputs.
template <typename Parse>
void MayRefuse(Parse parse) {
  try {
    parse();
  } catch (const SpecError& error) {
    Require(*error.what() != '\0', "an error with no message");
  }
}

struct MemoryFile {
  explicit MemoryFile(const std::string& bytes) { Require(file.Write(bytes), "no memory file"); }

  Descriptor file{memfd_create("fuzz", 0)};
  std::string path = fmt::format("/proc/self/fd/{}", file.get());
};

void DecodeAs(const std::string& bytes, const Field& field) {
  const auto array = Decode(FileOf(bytes), "f", field, kLimits);
  Require(array.ok() ? array.value().bytes().size() <= kLimits.decoded_bytes
                     : !array.fault().message.empty(),
          "over the limit, or no message");
}

// A file's own table gives libjpeg's pixels, and any other stays within bounds.
void FuzzSeek(const std::string& bytes) {
  const Array file = FileOf(bytes);
  const auto decode = [&](std::string_view table) {
    return DecodeJpegPart(file.bytes(), {.limits = kLimits}, [&](const Shape& shape) {
      const Region lower_right{shape[0] / 2, shape[1] / 2, (shape[0] + 1) / 2, (shape[1] + 1) / 2};
      return PartRequest{.region = lower_right, .seek_table = table};
    });
  };
  const auto plain = decode("");
  std::string table = plain.ok() ? MakeSeekTable(file.bytes(), 1000) : "";
  if (table.empty()) return;
  const auto sought = decode(table);
  Require(sought.ok() && sought.value().pixels.text() == plain.value().pixels.text(),
          "seeking gives other pixels");
  table[Hash(bytes) % table.size()] = bytes[bytes.size() / 2];
  std::ignore = decode(table);
}

std::string BigEndian(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string Chunk(const std::string& body) {
  return BigEndian(body.size() - 4) + body +
         BigEndian(libdeflate_crc32(0, body.data(), body.size()));
}

// Mutations rarely get past checksums, so this wraps a size, a type and filtered rows in valid
// ones.
std::string AsPng(const std::string& input) {
  static libdeflate_compressor* const compressor = libdeflate_alloc_compressor(1);
  std::string packed(input.size() + 1024, '\0');
  packed.resize(libdeflate_zlib_compress(compressor, input.data() + 4, input.size() - 4,
                                         packed.data(), packed.size()));
  const std::string header = "IHDR" + BigEndian(input[0] & 63) + BigEndian(input[1] & 7) +
                             input.substr(2, 2) + std::string(3, '\0');
  return "\x89PNG\r\n\x1a\n" + Chunk(header) + Chunk("IDAT" + packed) + Chunk("IEND");
}

void FuzzPng(const std::string& input) {
  const Array file =
      FileOf(input.size() < 5 || input.starts_with("\x89PNG") ? input : AsPng(input));
  for (const PngExpansion expansion : {PngExpansion::kNone, PngExpansion::kColors}) {
    const auto ours = DecodePlainPng(file.bytes(), expansion, kLimits);
    if (!ours) continue;
    const auto theirs = DecodeWithLibpng(file.bytes(), expansion, kLimits);
    Require(theirs.ok() && theirs.value().text() == ours->text() &&
                theirs.value().shape() == ours->shape(),
            "libpng disagrees");
  }
}

// Its ranges must give what the whole file does.
void FuzzRanges(const std::string& input) {
  const Field field{.key = "a"};
  const Field* const fields = &field;
  const DecodeRequest request{"f", {&fields, 1}, kLimits};
  FileBytes ranges(input.size(), [&](std::uint64_t offset, std::span<std::byte> out) {
    input.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  });
  if (!Gather(ranges, request)) return;
  ranges.Detach();
  const auto outcome = [](const Result<Array>& array) {
    return array.ok() ? std::string(array.value().text()) : array.fault().message;
  };
  Require(outcome(Decode(ranges, request).For(0)) ==
              outcome(Decode(FileOf(input), "f", field, kLimits)),
          "the ranges disagree");
  std::ignore = DecodeEveryKey(FileOf(input), kLimits);
}

void FuzzHeaders(const std::string& input) {
  const Array file = FileOf(input);
  const FileCodec* codec = Sniff(file.bytes());
  if (codec == nullptr || !codec->image) return;
  const int orientation = ReadOrientation(*codec, file.bytes());
  Require(orientation >= 1 && orientation <= 8, "no such orientation");
}

void FuzzManifest(const std::string& text) {
  MayRefuse([&] {
    const Manifest manifest = Manifest::Read(MemoryFile(Zstd(text)).path);
    manifest.ForEach([&](std::string_view path, const ManifestEntry& entry) {
      Require(manifest.Find(path).value().hash == entry.hash, "an entry is lost");
    });
  });
}

const std::string& BlockedFile() {
  static const std::string bytes(70'000, 'x');
  return bytes;
}

// What `index` writes for that file.
std::string BlockFileSeed() {
  const std::string path =
      std::filesystem::temp_directory_path() / fmt::format("blocks-{}", getpid());
  std::string sums;
  AppendBlockSums(FileOf(BlockedFile()).bytes(), sums);
  BlockFileWriter writer(path);
  writer.AddFile(Hash(BlockedFile()), sums);
  writer.Commit({});
  std::string bytes = ReadWholeFile(path, "seed");
  std::filesystem::remove(path);
  return bytes;
}

// Whatever the file of checksums holds, it never has sound bytes taken for damage.
void FuzzBlocks(const std::string& input) {
  // Mutations rarely get past a seal, so the footer and a directory of one page get the right ones.
  std::string resealed = input;
  const auto seal = [&](std::size_t from_the_end, std::size_t size, std::uint64_t salt) {
    if (input.size() < from_the_end) return;
    const std::size_t at = input.size() - from_the_end;
    resealed.replace(at, size, Sealed(input.substr(at, size - kSealSize), salt));
  };
  seal(32, 32, Hash(kBlockFormat.magic));
  seal(32 + 512, 512, 0);
  static const Array sound = FileOf(BlockedFile());
  for (const std::string& bytes : {input, resealed}) {
    auto sums = BlockSums::Listed(std::make_shared<BlockFile>(MemoryFile(bytes).path),
                                  {BlockedFile().size(), Hash(BlockedFile())});
    RangeSet damage;
    if (sums && sums->Verify(0, sound.bytes(), sound.size(), nullptr, damage))
      Require(damage.empty(), "sound bytes are taken for damage");
  }
}

void FuzzTar(const std::string& input) {
  // Mutations rarely get past a header's checksum, so each block with the magic word gets the right
  // one.
  std::string bytes = input;
  for (std::size_t at = 0; at + 512 <= bytes.size(); at += 512) {
    if (bytes.compare(at + 257, 5, "ustar") == 0)
      bytes.replace(at, 512, WithTarChecksum(bytes.substr(at, 512)));
  }
  const MemoryFile archive(bytes);
  const auto open = [&] { return LocalFileSystem()->Open(archive.path, Cache::kUse); };
  const Compression kind = CompressionOf(FileOf(bytes).bytes());
  const std::shared_ptr<File> file = kind != Compression::kNone ? Inflating(kind, open) : open();
  for (const TarMember& member : ScanTar(*file).members)
    Require(!member.name.empty() && member.name[0] != '/' && member.offset % 512 == 0,
            "a member has no name or no place");
}

void FuzzTable(const std::string& text) {
  static const Spec spec = Spec::FromYaml(
      "fields: {p: {paths: '{a}'}, v: {value: '{b}'}, i: {value: '{b}', dtype: int8}, c: {class: "
      "'{b}'}}");
  MayRefuse([&] {
    const Table table = ReadTable(MemoryFile(text).path, std::vector<std::string>{"a", "b"});
    std::vector<std::uint32_t> rows(table.rows);
    std::iota(rows.begin(), rows.end(), 0);
    for (const Field& field : spec.fields) {
      const Source source(spec, field, table, rows);
      for (const std::uint32_t row : rows)
        source.reads_files() ? void(source.Paths(row)) : void(source.Value(row));
    }
  });
}

void FuzzCoco(const std::string& text) {
  MayRefuse([&] {
    std::vector<Refusal> omissions;
    const Table table = ReadCoco(MemoryFile(text).path, "", omissions);
    for (const Column& column : table.columns)
      Require(column.cells.size() == table.rows, "a column lacks a cell");
  });
}

// Whatever a valid chain of steps draws, it must stay within its arrays.
void FuzzSteps(const std::string& text) {
  MayRefuse([&] {
    Field field{.name = "a"};
    Origin origin;
    field.transform = ReadSteps(Node::Parse(text, origin));
    const Chain chain = ChainOf(field);
    Validate(chain, Scope{origin, "a"});
    const Limits limits{.decoded_bytes = 1 << 20, .pixels = 1 << 14};
    for (const Shape& shape : {Shape{9, 14, 3}, Shape{1, 5}}) {
      const Array image(DType::kUint8, shape);
      std::ranges::fill(image.bytes(), std::byte{77});
      std::ignore = Transformer(field, chain, limits, text.size(), true).Apply(image, {}, {}, {});
    }
  });
}

void FuzzPattern(const std::string& input) {
  const std::size_t newline = std::min(input.find('\n'), input.size());
  const std::string path = input.substr(newline + (newline < input.size() ? 1 : 0), 200);
  Require(path.empty() || UnquoteEntry(QuoteEntry(path)) == path,
          "an exclude list would lose this name");
  std::optional<Pattern> pattern;
  try {
    pattern.emplace(input.substr(0, newline));
  } catch (const std::invalid_argument&) {
    return;
  }
  MayRefuse([&] {
    std::vector<std::string_view> values;
    if (!pattern->Match(path, values)) return;
    Require(pattern->Expand(values).size() == path.size(), "the values do not give the path");
    for (std::size_t slash = path.find('/'); slash + 1 < path.size() && slash != std::string::npos;
         slash = path.find('/', slash + 1))
      Require(pattern->MayMatchBelow(path.substr(0, slash + 1)), "a walk would miss this file");
  });
}

void FuzzLog(const std::string& text) {
  const MemoryFile file(text);
  MayRefuse([&] {
    LogReader(file.path).Read([](const LogEntry& entry, const LogEntry&) { FurtherFaults(entry); });
    FindStep(file.path, [](const LogEntry&) { return true; }, 0, 3);
  });
  MayRefuse([&] { State::FromJson(text); });
}

void FuzzSpec(const std::string& text) {
  // A class list would be read from the disk.
  if (text.find("classes") != std::string::npos) return;
  MayRefuse([&] { JsonLine(Describe(Spec::FromYaml(text))); });
}

// Through a small window and in memory, the verdict must be the same.
void FuzzStructure(const std::string& bytes, const std::string& name) {
  const Array file = FileOf(bytes);
  Probe whole(file.bytes());
  Probe windowed(bytes.size(), [&](std::uint64_t offset, std::span<std::byte> out) {
    Require(offset + out.size() <= bytes.size(), "a read past the end");
    std::ranges::copy(file.bytes().subspan(offset, out.size()), out.begin());
  });
  const auto message = [&](Probe& probe) {
    return ExamineStructure(probe, name).fault.value_or(Fault{}).message;
  };
  Require(message(whole) == message(windowed), "the window changes the verdict");
}

std::string Golden(const std::string& name) {
  return ReadWholeFile(SURELOAD_GOLDEN "/" + name, "golden file");
}

// As small_files.py wrote it.
std::string SeedFile(const std::string& name) {
  return ReadWholeFile(SURELOAD_GOLDEN "/../fuzz/seeds/" + name, "seed file");
}

void FuzzHdf5Headers(const std::string& bytes) {
  const Array file = FileOf(bytes);
  Hdf5Structure structure(file.bytes(), 0);
  std::ignore = structure.FindDamage(structure.root());
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    if (bytes[at] == 1 || bytes[at] == 'O') std::ignore = structure.FindDamage(at);
  }
}

// Only the codec's own files, so that mutations do not wander off into a library.
FuzzTarget Decoder(const char* name, const FileCodec& codec, std::vector<std::string> seeds) {
  const auto run = [&codec](const std::string& bytes) {
    const bool laz = &codec == &kLasCodec && bytes.size() > 104 && (bytes[104] & 0xc0) != 0;
    if (Sniff(FileOf(bytes).bytes()) != &codec || laz) return;
    DecodeAs(bytes, {.color = Color::kStored});
    DecodeAs(bytes, {.key = "x,i"});
    DecodeAs(bytes, {.key = "x"});
  };
  return {name, run, std::move(seeds)};
}

std::vector<FuzzTarget> DecoderTargets() {
  using namespace std::string_literals;
  auto files = StructuredFiles();
  const std::string pcd =
      "FIELDS x i\nSIZE 4 1\nTYPE F U\nCOUNT 1 2\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ";
  const std::string ply =
      " 1.0\nelement vertex 1\nproperty list uchar int v\nproperty half x\nproperty uint64 "
      "i\nend_header\n";
  files["ply"].push_back("ply\nformat ascii" + ply + "1 7 0.5 9\n");
  files["ply"].push_back("ply\nformat binary_big_endian" + ply + "\1abcdefghijklmn");
  std::string volume = files["nii"][0];
  volume.replace(70, 1, "\4").replace(112, 4, "\0\0\0\x40"s);
  return {
      Decoder("flo", kFloCodec, {"PIEH\1\0\0\0\1\0\0\0abcdefgh"s}),
      Decoder("las", kLasCodec, files["las"]),
      Decoder("nifti", kNiftiCodec, {volume, files["nii"][1]}),
      Decoder("pcd", kPcdCodec,
              {pcd + "ascii\n1.5 2 3\n", pcd + "binary\nabcdef",
               pcd + "binary_compressed\n\7\0\0\0\6\0\0\0\5abcdef"s}),
      Decoder("pfm", kPfmCodec, {"Pf\n1 2\n-1.0\nabcdefgh", "PF 1 1 1\r\nabcdefghijkl"}),
      Decoder("ply", kPlyCodec, files["ply"]),
      Decoder("pnm", kPnmCodec,
              {"P1 2 1 01", "P2 #\n1 2 300 7 8\n", "P4 9 1 ab", "P6 1 1 255 abc"}),
      {"number_table",
       [](const std::string& bytes) {
         DecodeAs(bytes, {.format = Format::kTable, .names = {"Car"}});
       },
       {"a b\nCar 1.5\n0 -2e3 # c\n", "\"Car\";0,5;\r1;;\r", "\"  \"\t1 200\n3\t4\n"}},
  };
}

std::vector<FuzzTarget> MakeTargets() {
  using namespace std::string_literals;
  const Array picture = Picture(5, 7, 3);
  const std::string npy = Npy(">i2", "(2, 3)", std::string(12, 'x'), true);
  const std::string tar = TarEntry("a.cls", "7") + TarEntry("x", "12 path=b/c\n10 size=2\n", 'x') +
                          TarEntry("b", "hi") + TarEntry("L", "long", 'L') +
                          TarEntry("l", "", '2') + std::string(1024, '\0');
  const std::string exif =
      "II*\0\x08\0\0\0\x03\0\0\1\3\0\1\0\0\0\7\0\0\0\1\1\3\0\1\0\0\0\5\0\0\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"s;
  std::vector<FuzzTarget> targets = {
      {"npy",
       [](const std::string& bytes) {
         if (Sniff(FileOf(bytes).bytes()) == &kNpyCodec) DecodeAs(bytes, {});
       },
       {npy, Npy("<f2", "()", "ab"), Npy("|b1", "(0, 4L)", "")}},
      {"npz", FuzzRanges, {Npz(picture)}},
      {"safetensors", FuzzRanges, StructuredFiles().at("safetensors")},
      {"png",
       FuzzPng,
       {EncodePng(picture), EncodePng(Picture(3, 9, 1)), "\2\2\x08\2\4abcdef\3ghijkl",
        "\2\2\x10\0\1abcd\2efgh"s}},
      {"image_header",
       FuzzHeaders,
       {exif, "\xff\xd8\xff\xe1\0\x3a"s + "Exif\0\0"s + exif, EncodePng(picture),
        "P6 7 5 255\n" + std::string(picture.text()),
        "RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\6\0\0\4\0\0"s,
        "BM\x3a\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0"s +
            std::string(28, '\0')}},
      {"json",
       [](const std::string& bytes) {
         DecodeAs(bytes, {.format = Format::kJson, .key = "a.0"});
         DecodeAs(bytes, {.format = Format::kJson, .key = "a.*"});
         DecodeAs(bytes, {.format = Format::kJson, .dtype = DType::kInt8});
         DecodeAs(bytes, {.format = Format::kText});
       },
       {R"({"a": [[[1, NaN], [-Infinity, null]], "x"]})", R"({"a": [1e999, "\ud83d"]})",
        "[[1, 2], [3, 4]]", Gzip("[1]"), Zstd("[1]"), "\xff\xfe[\0001\0]\0"s}},
      {"manifest",
       FuzzManifest,
       {std::string(Unwrap(FileOf(Golden("v1.manifest")), {}).value().text()),
        std::string(Unwrap(FileOf(Golden("v2.manifest")), {}).value().text())}},
      {"blocks", FuzzBlocks, {BlockFileSeed(), Golden("v1.blocks")}},
      {"jpeg_seek",
       FuzzSeek,
       {EncodeJpeg(Picture(40, 90, 3)), EncodeJpeg(Picture(20, 90, 1)),
        EncodeJpeg(Picture(24, 70, 3),
                   {.across = 1, .down = 1, .restart_interval = 3, .own_tables = true})}},
      {"tar", FuzzTar, {tar, Gzip(tar), Zstd(tar)}},
      {"table",
       FuzzTable,
       {"a,b\nx,1\n\"[\"\"y\"\"]\",\"1,234.5\"\n", "Title\r\n\r\nA ;B\r\nx;1,5\r\n",
        "{\"a\": [\"x\"], \"b\": [1, NaN]}\n"}},
      {"coco",
       FuzzCoco,
       {R"({"images": [{"id": 1, "file_name": "a"}], "annotations": [{"image_id": 1, "segmentation": [[1]], "bbox": [1, 2, 3, NaN], "category_id": 2}]})"}},
      {"steps",
       FuzzSteps,
       {"[{random_scale: [0.5, 2]}, {random_crop: {size: 12, pad: true}}, vflip, {rotate: 30}]",
        "[{letterbox: {size: 20, interpolation: bicubic}}, {pad: 3}, {affine: {scale: [0.5, 2], "
        "shear: 9}}]",
        "[rand_augment, trivial_augment, {gaussian_blur: 23}, {color_jitter: {hue: 0.5, contrast: "
        "1}}]",
        "[{random_apply: {steps: [grayscale, {crop: [-3, 2, 5, 7]}]}}, chw, {random_erasing: 1}]"}},
      {"pattern",
       FuzzPattern,
       {"{a}/rgb/{b}_{a}.jpg\nx/rgb/1_x.JPG", "{{x}}/{p**}.png\n{x}/a/b.png"}},
      {"log", FuzzLog, {Golden("v1.jsonl"), Golden("v1.state.json")}},
      {"spec",
       FuzzSpec,
       {nlohmann::ordered_json::parse(
            Golden("v1.jsonl").substr(0, Golden("v1.jsonl").find('\n')))["spec"]
            .dump(),
        "fields:\n  a: &a {path: '{n}', transform: [{lut: {0..9: 1}}, {columns: [0..2]}, {crop: "
        "[0, 0, 2, 2]}, {random_resized_crop: {size: 4, scale: [0.1, 1]}}]}\n"
        "  b: {<<: *a, collate: pad}\nlimits: {file_bytes: 2GiB}\n"}},
  };
  std::ranges::move(DecoderTargets(), std::back_inserter(targets));
  for (const std::string name : {"zip.exr", "tiled.j2k", "rgb.jp2", "rle.dcm"}) {
    targets.push_back({"structure_" + name.substr(name.find('.') + 1),
                       [name](const std::string& bytes) { FuzzStructure(bytes, name); },
                       {SeedFile(name)}});
  }
  targets.push_back({"hdf5_headers", FuzzHdf5Headers, {SeedFile("chunked.h5")}});
  targets.push_back({"structure_ogg",
                     [](const std::string& bytes) { FuzzStructure(bytes, "x.ogg"); },
                     {"OggS" + std::string(22, '\0') + "\1\2ab"}});
  for (const auto& [ending, seeds] : StructuredFiles()) {
    targets.push_back(
        {"structure_" + ending,
         [name = "x." + ending](const std::string& bytes) { FuzzStructure(bytes, name); }, seeds});
  }
  return targets;
}

}  // namespace

const std::vector<FuzzTarget>& FuzzTargets() {
  static const std::vector<FuzzTarget> targets = MakeTargets();
  return targets;
}

}  // namespace sureload
