#include "oarlock/optimize/formats/nl.h"

#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/files.h"

namespace oarlock::optimize {

NlModel read_nl(const std::filesystem::path& path, const Device& device) {
  return nl::build(nl::read_problem(path), device);
}

}  // namespace oarlock::optimize
