#include "oarlock/sparse/ordering.h"

#include <amd.h>
#include <metis.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <optional>

namespace oarlock::sparse {
namespace {

/// A chain's envelope may exceed its edges, which no order can do without, by this factor.
constexpr double kChainFill = 1.25;
/// Nested dissection is tried above this many operations for each edge, where its own time is
/// about that of a few factorizations.
constexpr double kDissectionFlopsPerEdge = 5000;

/// The graph whose nodes are pivots.
IndexLists compressed_graph(const SymmetricPattern& pattern, const PivotOrder& pivots) {
  const Array<Index> pivot_of = pivot_of_each_row(pivots);
  Array<Index> seen_by(pivots.size(), kNone);
  IndexLists graph;
  graph.starts.reserve(pivots.starts.size());
  graph.items.reserve(2 * static_cast<std::size_t>(pattern.zero_entry() - pattern.size()));
  for (Index pivot = 0; pivot < pivots.size(); ++pivot) {
    seen_by[pivot] = pivot;
    for (const Index row : pivots[pivot]) {
      pattern.for_each_neighbour(row, [&](Index column, Index /*entry*/) {
        const Index other = pivot_of[column];
        if (std::exchange(seen_by[other], pivot) != pivot) graph.items.push_back(other);
      });
    }
    graph.close_list();
  }
  return graph;
}

/// Breadth first from `start`. `envelope` receives a bound on the factor's entries in that order.
Array<Index> breadth_first(const IndexLists& graph, Index start, double& envelope) {
  Array<std::uint8_t> queued(graph.size(), 0);
  Array<Index> queue;
  queue.reserve(graph.size());
  const auto enqueue = [&](Index node) {
    if (std::exchange(queued[node], 1) == 0) queue.push_back(node);
  };
  enqueue(start);
  envelope = 0;
  for (Index head = 0, next_component = 0; head < graph.size(); ++head) {
    while (head == static_cast<Index>(queue.size())) enqueue(next_component++);
    for (const Index neighbour : graph[queue[head]]) enqueue(neighbour);
    envelope += static_cast<double>(queue.size()) - head - 1;
  }
  return queue;
}

std::optional<Array<Index>> chain_order(const IndexLists& graph) {
  const double limit = kChainFill * static_cast<double>(graph.items.size()) / 2;
  double envelope = 0;
  Array<Index> order = breadth_first(graph, 0, envelope);
  // From inside a chain the search spreads both ways, but it does finish at an end.
  if (envelope > limit && envelope < 3 * limit)
    order = breadth_first(graph, order.back(), envelope);
  if (envelope > limit) return std::nullopt;
  std::reverse(order.begin() + graph.size() / 2, order.end());
  return order;
}

Array<Index> minimum_degree_order(IndexLists& graph) {
  for (Index node = 0; node < graph.size(); ++node) {
    std::sort(graph.items.begin() + graph.starts[node],
              graph.items.begin() + graph.starts[node + 1]);
  }
  Array<Index> order(graph.size());
  if (amd_order(graph.size(), graph.starts.data(), graph.items.data(), order.data(), nullptr,
                nullptr) < AMD_OK) {
    throw std::bad_alloc();  // The graph is valid, so nothing else can fail.
  }
  return order;
}

std::optional<Array<Index>> dissection_order(const IndexLists& graph, const PivotOrder& pivots) {
  Array<idx_t> starts(graph.starts.begin(), graph.starts.end());
  Array<idx_t> neighbours(graph.items.begin(), graph.items.end());
  Array<idx_t> weights(graph.size());
  for (Index node = 0; node < graph.size(); ++node) {
    weights[node] = static_cast<idx_t>(pivots[node].size());
  }
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_PFACTOR] = 200;  // Dense rows are set aside and ordered last.
  idx_t nodes = graph.size();
  Array<idx_t> order(nodes);
  Array<idx_t> inverse(nodes);
  static std::mutex metis_mutex;  // METIS keeps its random state in a global.
  const std::lock_guard lock(metis_mutex);
  if (METIS_NodeND(&nodes, starts.data(), neighbours.data(), weights.data(), options.data(),
                   order.data(), inverse.data()) != METIS_OK) {
    return std::nullopt;
  }
  return Array<Index>(order.begin(), order.end());
}

}  // namespace

EliminationTree order_pivots(const SymmetricPattern& pattern, const PivotOrder& pivots) {
  IndexLists graph = compressed_graph(pattern, pivots);
  if (graph.items.empty()) return {pattern, pivots};
  if (const auto chain = chain_order(graph)) return {pattern, reordered(pivots, *chain)};

  EliminationTree best(pattern, reordered(pivots, minimum_degree_order(graph)));
  if (best.flops() > kDissectionFlopsPerEdge * static_cast<double>(graph.items.size()) / 2) {
    if (const auto dissection = dissection_order(graph, pivots)) {
      EliminationTree other(pattern, reordered(pivots, *dissection));
      if (other.flops() < best.flops()) return other;
    }
  }
  return best;
}

}  // namespace oarlock::sparse
