#pragma once

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"

namespace sureload {

/// A sample with its files named, and none read.
Sample PrepareSample(const Dataset& dataset, Candidate candidate);

/// Decodes and checks every field of a sample whose files have been read, and applies the policy to
/// each fault. Marks the files that gave faults; if reading those again changes them, call it
/// again.
void Evaluate(const Dataset& dataset, Sample& sample);

/// Completes the outcome once no file will be read again: counts of reads, and what was recovered.
void Conclude(const Dataset& dataset, Sample& sample);

}  // namespace sureload
