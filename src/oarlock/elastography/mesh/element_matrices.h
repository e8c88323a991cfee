#pragma once

#include "oarlock/elastography/material/material_law.h"
#include "oarlock/elastography/mesh/element.h"

namespace oarlock::elastography {

/// The number of the pair of an element's nodes, for `second` <= `first`.
constexpr Index pair_number(Index first, Index second) { return first * (first + 1) / 2 + second; }
inline constexpr Index kNodePairs = pair_number(kElementNodes, 0);

/// The matrix of an isotropic element is a sum of fixed real matrices: one for the modulus at each
/// Gauss point, one for the bulk modulus and one for inertia. They are found by applying the
/// element to unit vectors, so an assembled matrix cannot disagree with the operator.
class ElementMatrices {
 public:
  static constexpr Index kTerms = kElementNodes + 2;
  using Factors = std::array<Lanes, kTerms>;

  explicit ElementMatrices(const Element& element);

  static void set_factors(const PointValues& moduli, const Coefficients& coefficients,
                          Factors& factors);

  /// The entries that couple a pair of nodes, row by row, for a group of elements.
  void block(Index pair, const Factors& factors, std::span<Lanes> entries) const;

 private:
  Array<float> terms_;  // by pair, then term, then entry
};

}  // namespace oarlock::elastography
