// libFuzzer's entry for MATPOWER cases. Any exception that escapes is a finding.
#include "checks.h"
#include "oarlock/optimize/formats/matpower.h"
#include "oarlock/optimize/grid/optimal_power_flow.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace oarlock;
  try {
    const optimize::grid::OptimalPowerFlow problem(
        optimize::parse_matpower({bytes, size}, "fuzz.m"));
    fuzz::evaluate_all(problem.model());
  } catch (const FormatError& error) {
    fuzz::check_refusal(error, "fuzz.m");
  }
  return 0;
}
