#pragma once

#include <cstdint>

#include "loader/io/range_set.h"
#include "loader/io/read_memory.h"
#include "os/file_status.h"

namespace sureload {

struct DataFile;

/// What the program itself has written to files of the manifest, which is no damage. A rank's
/// workers tell each other through their ReadMemory. Thread-safe.
///
/// To have a file open for writing excuses nothing, since many programs only read it so. What code
/// other than a sample wrote is excused only while the file stays open for writing, as a database
/// does; otherwise it has replaced the data, and must be indexed again.
class OwnWrites {
 public:
  explicit OwnWrites(ReadMemory& memory) : memory_(memory) {}

  /// A sample overwrites or cuts the file `in_place`, or else removes its name or gives it to
  /// another.
  void NoteReplaced(const DataFile& file, bool in_place);
  /// `status` is from after the write.
  void NoteWrite(const DataFile& file, const FileStatus& status, ByteRange range, bool by_sample);
  /// No store into such a map is seen, so any change from now on may be the program's.
  void NoteWritableMap(const FileStatus& status);

  [[nodiscard]] bool WasReplaced(const DataFile& file, const FileStatus& status) const;
  [[nodiscard]] bool HasWritableMap(const FileStatus& status) const;
  /// For a file that can only be judged as a whole: whether the program may be why it differs. The
  /// descriptor `except` is no sign of that.
  [[nodiscard]] bool MayExplain(const DataFile& file, const FileStatus& status, int except) const;
  /// Those of the `wrong` blocks that a read has met, and that the program has not written.
  [[nodiscard]] RangeSet UnexplainedInRead(const DataFile& file, const FileStatus& status,
                                           const RangeSet& wrong) const;
  /// The same for what was wrong when the file was first mapped, before any store. Unless it
  /// is `located`, that is all of the file.
  [[nodiscard]] RangeSet UnexplainedInMap(const DataFile& file, const FileStatus& status,
                                          const RangeSet& wrong, bool located) const;

 private:
  [[nodiscard]] bool WasStoredInto(const FileStatus& status) const;
  [[nodiscard]] RangeSet Unwritten(const DataFile& file, const FileStatus& status,
                                   const RangeSet& wrong, bool but_the_header) const;

  ReadMemory& memory_;
};

}  // namespace sureload
