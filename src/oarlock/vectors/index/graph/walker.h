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

  /// A search in steps, so that two walkers can take turns, each working while memory serves the
  /// other. It is over when `aim` returns false, which may be before it has `effort` near vertices.
  void start(const float* query, std::size_t k, std::size_t effort, double share);
  /// Chooses the next vertex.
  bool aim();
  /// Visits it, and meanwhile asks memory for the vertex that `other` has chosen.
  void visit(const Walker& other);
  std::span<const Found> finish();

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
  };

  /// Goes a level down, and starts from the last leg's best.
  void begin_leg();
  /// kNone at the end of the leg.
  Index choose_vertex();
  /// Pays for a visit beyond the k-th result from the patience. The farther, the more it costs.
  bool can_afford(const Estimate& next);
  /// Returns whether any of the vertex's rows is allowed.
  bool collect(Graph::Vertex vertex, float distance);
  void keep(Reached reached);
  void push_neighbours(float from_gap, const std::uint8_t* next_block);
  void measure_neighbours();
  void prefetch_chosen() const;

  const Graph& graph_;
  const Target& target_;
  const SignKernels& kernels_ = sign_kernels();
  std::size_t block_bytes_;

  const float* query_ = nullptr;
  std::size_t k_ = 0;
  std::size_t effort_ = 0;
  double share_ = 1;
  float patience_ = 0;
  std::size_t level_ = 0;
  Leg leg_{};
  Index spare_starts_taken_ = 0;
  Index chosen_ = kNone;
  const std::uint8_t* chosen_block_ = nullptr;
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
  /// In a higher level, a vertex estimated within this gap is near enough to go down from.
  float near_enough_ = 0;
};

}  // namespace oarlock::vectors
