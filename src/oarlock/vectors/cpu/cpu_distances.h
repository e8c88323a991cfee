#pragma once

#include "oarlock/core/team.h"
#include "oarlock/vectors/job.h"

namespace oarlock::vectors {

/// The job has results, and all its memory is on the host. Throws NotFinite.
void run_on_cpu(const Job& job, Team team);

}  // namespace oarlock::vectors
