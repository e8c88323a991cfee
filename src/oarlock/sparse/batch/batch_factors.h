#pragma once

#include "oarlock/sparse/batch/batch.h"

namespace oarlock::sparse {

/// The factors of complex symmetric matrices of one pattern, in single precision. Each member of
/// the batch has several *sets* of them. A singular matrix gives solutions that are not finite or
/// not accurate, and no error: check residuals.
class BatchFactors {
 public:
  virtual ~BatchFactors() = default;

  /// Each member's values are laid out as SymmetricPattern describes.
  virtual void factor(Index set, BufferView<const float> values) = 0;
  /// In place.
  virtual void solve(Index set, BufferView<float> vectors) = 0;
};

}  // namespace oarlock::sparse
