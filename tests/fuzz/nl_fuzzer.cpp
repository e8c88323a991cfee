// libFuzzer's entry for .nl files, in text and in binary. Any exception that escapes is a finding.
#include "checks.h"
#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/parser.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace oarlock;
  static const Device device("serial");
  try {
    const optimize::nl::Problem problem = optimize::nl::parse({bytes, size}, "fuzz.nl");
    fuzz::evaluate_all(build(problem, device).model);
  } catch (const FormatError& error) {
    fuzz::check_refusal(error, "fuzz.nl");
  }
  return 0;
}
