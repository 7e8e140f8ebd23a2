#include "codecs/registry.h"

namespace sureload {
namespace {

// The file ends with its footer, the footer's length, and the word that it began with.
bool ProbeParquet(Probe& file, bool named) {
  // Text may begin with the word too, but goes on with no page header.
  const bool paged = file.Holds(4, "\x15");
  const std::string word(file.Peek(0, 4));
  if ((word != "PAR1" && word != "PARE") || !(named || paged)) return false;
  if (!file.Require(0, 12) || !file.Holds(file.size() - 4, word)) {
    file.Lacks("its footer");
  } else if (file.Number(file.size() - 8, 4) > file.size() - 12) {
    file.Damaged("its footer is longer than the file");
  }
  return true;
}

}  // namespace

constexpr FileCodec kParquetCodec = {
    .name = "Parquet", .endings = "parquet", .probe = ProbeParquet};

}  // namespace sureload
