#pragma once

#include "oarlock/sparse/elimination_tree.h"
#include "oarlock/sparse/pivot_order.h"
#include "oarlock/sparse/symmetric_pattern.h"

namespace oarlock::sparse {

/// Puts the pivots in an order with little fill.
///
/// A chain is taken from both ends at once, which gives two threads a half each. Any other graph
/// gets approximate minimum degree, or nested dissection where that saves enough arithmetic.
EliminationTree order_pivots(const SymmetricPattern& pattern, const PivotOrder& pivots);

}  // namespace oarlock::sparse
