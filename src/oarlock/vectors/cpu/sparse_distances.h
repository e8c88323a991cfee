#pragma once

#include "oarlock/core/team.h"
#include "oarlock/vectors/job.h"

namespace oarlock::vectors {

void run_sparse(const Job& job, Team team);

}  // namespace oarlock::vectors
