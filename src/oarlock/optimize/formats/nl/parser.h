#pragma once

#include <string>
#include <string_view>

#include "oarlock/optimize/formats/nl/problem.h"

namespace oarlock::optimize::nl {

/// How deep operators may nest.
inline constexpr std::size_t kMaxNesting = 1'000'000;

/// Reads text or binary. Throws FormatError, whose message starts with `source`.
Problem parse(std::string_view bytes, const std::string& source);

}  // namespace oarlock::optimize::nl
