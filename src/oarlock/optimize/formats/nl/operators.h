// The operators of .nl files, in terms of the optimizer's own operations.
#pragma once

#include <cstdint>
#include <span>

#include "oarlock/optimize/formats/nl/expressions.h"

namespace oarlock::optimize::nl {

struct Operator {
  /// The number of arguments is on the next line.
  static constexpr int kListed = -1;
  /// The number of slopes is on the next line. Slopes and breakpoints take turns, and a variable
  /// comes last.
  static constexpr int kPieces = -2;

  int code;
  int arguments;
  Index (*build)(Expressions& expressions, std::span<const Index> arguments);
};

/// Null if it is not supported.
const Operator* find_operator(std::int64_t code);

/// The name of one that is not supported, or null if the code means nothing.
const char* unsupported_operator(std::int64_t code);

}  // namespace oarlock::optimize::nl
