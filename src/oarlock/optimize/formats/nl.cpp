#include "oarlock/optimize/formats/nl.h"

#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/parser.h"
#include "oarlock/optimize/formats/text_file.h"

namespace oarlock::optimize {

NlModel read_nl(const std::filesystem::path& path, const Device& device) {
  return nl::build(nl::parse(read_text_file(path), path.string()), device);
}

}  // namespace oarlock::optimize
