#pragma once

#include "oarlock/vectors/job.h"

namespace oarlock::vectors {

/// The job has results, and its memory is the host's or this GPU's. Whatever does not fit passes
/// through in chunks. Throws NotFinite, and OutOfDeviceMemory if not even one pair fits.
void run_on_gpu(const Job& job, const Device& device);

}  // namespace oarlock::vectors
