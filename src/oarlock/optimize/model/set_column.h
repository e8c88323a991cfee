#pragma once

#include <memory>
#include <span>
#include <string>

#include "oarlock/core/array.h"

namespace oarlock::optimize {

/// One number for each element of an index set: stored, or else counted along an axis.
struct SetColumn {
  /// Writes the numbers of the elements from `first` on.
  void read(Index first, std::span<double> out) const;

  std::string name;
  bool is_integer = true;
  std::shared_ptr<const Array<double>> stored;
  double start = 0;
  double step = 1;
  Index repeat = 1;  ///< elements in a row that have one value
  Index length = 1;  ///< values before the axis starts again
};

}  // namespace oarlock::optimize
