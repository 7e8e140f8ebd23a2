#pragma once

#include "codecs/structure/probe.h"

// Each follows one format's structure, and tells the probe what the file must hold. It returns
// false if the file is not of that format. `named` says that the file's name promises the format,
// so that a weak signature will do.

namespace sureload {

bool ProbeHdf5(Probe& file, bool named);
bool ProbeLas(Probe& file, bool named);
bool ProbeMp4(Probe& file, bool named);
bool ProbeNifti(Probe& file, bool named);
bool ProbeNpy(Probe& file, bool named);
bool ProbeParquet(Probe& file, bool named);
bool ProbePly(Probe& file, bool named);
bool ProbeSafetensors(Probe& file, bool named);
bool ProbeTiff(Probe& file, bool named);
bool ProbeWav(Probe& file, bool named);
bool ProbeZip(Probe& file, bool named);

}  // namespace sureload
