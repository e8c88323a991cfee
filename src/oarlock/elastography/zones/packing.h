// Zones as bytes, for a process that runs the same release on the same kind of processor. They are
// never stored. The readers throw std::invalid_argument for anything else.
#pragma once

#include <string>
#include <vector>

#include "oarlock/elastography/zones/zone_job.h"

namespace oarlock::elastography {

struct ZoneTask {
  SweepSettings settings;
  std::vector<ZoneInput> zones;
};

std::string pack(const ZoneProblem& problem);
std::string pack(const ZoneTask& task);
std::string pack(std::span<const ZoneOutput> outputs);

ZoneProblem unpack_problem(std::string_view bytes);
ZoneTask unpack_task(std::string_view bytes, const ZoneProblem& problem);
std::vector<ZoneOutput> unpack_outputs(std::string_view bytes, const ZoneProblem& problem,
                                       const SweepSettings& settings);

}  // namespace oarlock::elastography
