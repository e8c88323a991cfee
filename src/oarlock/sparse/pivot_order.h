#pragma once

#include <span>

#include "oarlock/core/array.h"

namespace oarlock::sparse {

/// An order of elimination. Each list is one pivot, of one row or two. A row's *position* is its
/// place in `items`.
using PivotOrder = IndexLists;

/// The same pivots, taken in this sequence.
inline PivotOrder reordered(const PivotOrder& pivots, std::span<const Index> sequence) {
  PivotOrder result;
  result.starts.reserve(pivots.starts.size());
  result.items.reserve(pivots.items.size());
  for (const Index pivot : sequence) {
    for (const Index row : pivots[pivot]) result.items.push_back(row);
    result.close_list();
  }
  return result;
}

/// For each row, the pivot that holds it.
inline Array<Index> pivot_of_each_row(const PivotOrder& pivots) {
  Array<Index> pivot_of(pivots.items.size());
  for (Index pivot = 0; pivot < pivots.size(); ++pivot) {
    for (const Index row : pivots[pivot]) pivot_of[row] = pivot;
  }
  return pivot_of;
}

}  // namespace oarlock::sparse
