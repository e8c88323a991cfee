#pragma once

#include <string_view>
#include <vector>

#include "oarlock/optimize/grid/case.h"
#include "oarlock/optimize/grid/columns.h"
#include "oarlock/optimize/model/core.h"

namespace oarlock::optimize::grid {

/// One side of a capability curve: `p` · pg + `q` · qg ≤ `limit`, in per unit.
struct CapabilityCut {
  std::int64_t generator;
  double p;
  double q;
  double limit;
};

/// A valid case, written with the public modelling interface.
struct Formulation {
  Formulation(Case valid, const Device& device);

  /// Throw std::out_of_range if the core has none of this name and kind.
  Block block(std::string_view name) const;
  Constraint constraint(std::string_view name) const;

  Case grid;
  Core core;
  std::vector<bool> is_switchable;  ///< for each branch
  /// For each bus, whether its angle has been held only because its island had no reference.
  std::vector<bool> is_stand_in;
  /// What the rows of `from_limit` and `to_limit`, `angle_limit` and `capability` stand for.
  Places rated_branches;
  Places angled_branches;
  std::vector<CapabilityCut> cuts;
};

}  // namespace oarlock::optimize::grid
