#pragma once

#include "oarlock/vectors/index/graph/frontier.h"
#include "oarlock/vectors/index/graph/graph.h"

namespace oarlock::vectors {

/// A visit takes about as long as measuring so many rows in a scan.
inline constexpr double kRowsInVisit = 6;

/// One thread's searches of a graph. It visits the vertex with the least estimate, until that is
/// farther than `effort` allowed vertices that it has measured.
class Walker {
 public:
  Walker(const Graph& graph, const Target& target);

  /// Nearest first. It gives up, with no results, where scanning the allowed rows would be better.
  std::span<const Found> search(const float* query, std::size_t k, std::size_t effort,
                                double share);

  /// The `effort` nearest vertices that the last search measured, in no order.
  std::span<const Reached> nearest_vertices() const { return best_; }
  /// The vertices that it visited in the lowest level.
  std::size_t visits() const { return visited_.size(); }

 private:
  struct Leg {
    const std::uint8_t* blocks;
    std::size_t vertices;
    std::size_t effort;
    std::size_t most_visits;
    bool is_last;
  };

  /// Starts from the last leg's best. Returns false if it gave up.
  bool walk(const Leg& leg);
  /// Returns whether any of the vertex's rows is allowed.
  bool collect(Graph::Vertex vertex, float distance);
  void keep(Reached reached, std::size_t effort);
  void push_neighbours(const Leg& leg, Reached from);
  void prefetch(const Leg& leg, Index vertex) const;

  const Graph& graph_;
  const Target& target_;
  const SignKernels& kernels_ = sign_kernels();
  std::size_t block_bytes_;

  const float* query_ = nullptr;
  std::size_t k_ = 0;
  Gauge gauge_;
  Array<float> placed_;
  SignTable table_;
  Nearest nearest_;
  Frontier frontier_;
  VisitedSet visited_;
  /// A heap, with the farthest first.
  std::vector<Reached> best_;
  /// The gap of the farthest of them, once there are enough.
  float limit_ = 0;
};

}  // namespace oarlock::vectors
