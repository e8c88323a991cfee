#include "oarlock/sparse/elimination_tree.h"

#include <algorithm>

namespace oarlock::sparse {
namespace {

/// Liu's algorithm, with path compression.
Array<Index> find_parents(const SymmetricPattern& pattern, const PivotOrder& order) {
  const Array<Index> pivot_of = pivot_of_each_row(order);
  Array<Index> parent(order.size(), kNone);
  Array<Index> ancestor(order.size(), kNone);
  for (Index pivot = 0; pivot < order.size(); ++pivot) {
    for (const Index row : order[pivot]) {
      pattern.for_each_neighbour(row, [&](Index column, Index /*entry*/) {
        for (Index node = pivot_of[column]; node < pivot;) {
          const Index next = std::exchange(ancestor[node], pivot);
          if (next == kNone) {
            parent[node] = pivot;
            break;
          }
          node = next;
        }
      });
    }
  }
  return parent;
}

}  // namespace

EliminationTree::EliminationTree(const SymmetricPattern& pattern, const PivotOrder& order) {
  put_in_postorder(order, find_parents(pattern, order));
  position_.resize(pattern.size());
  for (Index position = 0; position < pattern.size(); ++position) {
    position_[order_.items[position]] = position;
  }
  find_structure(pattern);
}

void EliminationTree::put_in_postorder(const PivotOrder& order, const Array<Index>& parent) {
  const Index count = order.size();
  Array<Index> subtree_size(count, 1);
  for (Index pivot = 0; pivot < count; ++pivot) {
    if (parent[pivot] != kNone) subtree_size[parent[pivot]] += subtree_size[pivot];
  }
  // From the roots down, each subtree takes the last free places under its parent.
  Array<Index> place(count);
  Array<Index> free_end(count);
  Array<Index> sequence(count);
  parent_.resize(count);
  Index roots_end = count;
  for (Index pivot = count - 1; pivot >= 0; --pivot) {
    const bool is_root = parent[pivot] == kNone;
    Index& end = is_root ? roots_end : free_end[parent[pivot]];
    place[pivot] = free_end[pivot] = end - 1;
    end -= subtree_size[pivot];
    sequence[place[pivot]] = pivot;
    parent_[place[pivot]] = is_root ? kNone : place[parent[pivot]];
  }
  order_ = reordered(order, sequence);
}

void EliminationTree::find_structure(const SymmetricPattern& pattern) {
  lists_.resize(size());
  structure_.reserve(2 * static_cast<std::size_t>(pattern.value_count()));
  // A pivot's list is that of the child just before it, less the pivot itself, plus what its
  // own entries and its other children add. `stamp` marks the list in hand.
  Array<Index> marks(pattern.size(), kNone);
  Index stamp = kNone;
  Array<Index> waiting;  // finished subtrees whose parent is still to come
  Array<Index> added;
  for (Index pivot = 0; pivot < size(); ++pivot) {
    const Index past_pivot = first_position(pivot) + width(pivot);
    Range list{0, 0};
    if (!waiting.empty() && parent_[waiting.back()] == pivot) {
      list = lists_[waiting.back()];
      waiting.pop_back();
      while (list.begin < list.end && structure_[list.begin] < past_pivot) ++list.begin;
    } else {
      stamp = pivot;
    }

    added.clear();
    const auto include = [&](Index position) {
      if (position >= past_pivot && std::exchange(marks[position], stamp) != stamp) {
        added.push_back(position);
      }
    };
    for (const Index row : order_[pivot]) {
      pattern.for_each_neighbour(row, [&](Index column, Index) { include(position_[column]); });
    }
    for (; !waiting.empty() && parent_[waiting.back()] == pivot; waiting.pop_back()) {
      for (const Index position : below(waiting.back())) include(position);
    }

    if (!added.empty()) {
      std::sort(added.begin(), added.end());
      const auto end = static_cast<Index>(structure_.size());
      const Index length = list.end - list.begin + static_cast<Index>(added.size());
      checked_index(structure_.size() + length, "row indices in a sparse factor");
      if (list.begin < list.end && list.end == end && added.front() > structure_.back()) {
        for (const Index position : added) structure_.push_back(position);
      } else {
        structure_.resize(end + length);
        Index* const all = structure_.data();
        std::merge(all + list.begin, all + list.end, added.begin(), added.end(), all + end);
        list.begin = end;
      }
      list.end = list.begin + length;
    }
    lists_[pivot] = list;
    if (parent_[pivot] != kNone) waiting.push_back(pivot);
    flops_ += width(pivot) * (height(pivot) + 1.0) * (height(pivot) + 1.0);
  }
}

}  // namespace oarlock::sparse
