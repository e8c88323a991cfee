// The answer that AMPL, Pyomo and JuMP read back.
#pragma once

#include <filesystem>
#include <string>

#include "oarlock/optimize/formats/nl/problem.h"
#include "oarlock/optimize/solver/solution.h"

namespace oarlock::nl_app {

/// Replaces the file atomically. The solution's vectors may be longer than the problem's, and are
/// left out if they are empty. `message` must have no blank line.
void write_sol(const std::filesystem::path& path, const optimize::nl::Problem& problem,
               const optimize::Solution& solution, const std::string& message);

}  // namespace oarlock::nl_app
