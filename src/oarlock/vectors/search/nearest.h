#pragma once

#include <vector>

#include "oarlock/vectors/codes/space.h"
#include "oarlock/vectors/cpu/row_kernels.h"

namespace oarlock::vectors {

/// Queries that are stored rows, and stand in for new ones. So each may not find itself, nor the
/// rows within its radius.
struct Trial {
  FloatMatrix queries;
  RowKernel kernel;
  std::vector<float> radii;

  bool hides(const float* row, const float* query) const {
    float distance = 0;
    kernel(query, &row, 1, queries.dimension, &distance);
    return distance <= radii[(query - queries.data) / queries.dimension];
  }
};

/// The rows that are searched.
struct Target {
  Metric metric = Metric::kL2;
  /// Of packed and sparse rows, only the size.
  FloatMatrix rows;
  /// If null, a row's id is its number.
  const std::int64_t* ids = nullptr;
  /// Not zero for each row that may be found. If null, all may.
  const std::uint8_t* allowed = nullptr;
  const Trial* trial = nullptr;

  bool allows(Index row) const { return allowed == nullptr || allowed[row] != 0; }
  bool hides(Index row, const float* query) const {
    return trial != nullptr && trial->hides(rows[row], query);
  }
};

struct Found {
  float distance;
  std::int64_t id;

  bool operator<(const Found& other) const {
    return distance < other.distance || (distance == other.distance && id < other.id);
  }
};

/// Room for the `k` results of each query.
struct Answers {
  float* distances;
  std::int64_t* ids;
  std::size_t k;

  /// Pads with infinity and -1.
  void store(std::size_t query, std::span<const Found> found) const;
};

/// Asks memory for the start of a row that will soon be read.
inline void prefetch_bytes(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kHostAlignment) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
  asm volatile("");  // GCC drops calls of a function that does nothing but prefetch
}

inline void prefetch_id(const Target& target, Index row) {
  if (target.ids != nullptr) prefetch_bytes(target.ids + row, 1);
}

/// The k nearest rows to one query, by true distance and then by id. Rows that come with a lower
/// bound wait, so that most are ruled out before they are read. Each row is given at most once.
class Nearest {
 public:
  /// The target and the query must outlive the search.
  void start(const Target& target, const float* query, std::size_t k, Gauge gauge = {});

  /// Takes an allowed row with its true distance.
  void add(float distance, Index row) {
    if (distance <= farthest_) insert(distance, row);
  }

  /// The same for something that is no row of the target.
  void add_found(Found candidate);

  /// The true distance to a row.
  float distance_to(Index row) const;

  /// Takes allowed rows.
  void measure(std::span<const Index> rows);

  void propose(float least_gap, Index row) {
    if (target_->allows(row)) waiting_.push_back({least_gap, row});
  }

  /// No row with a larger gap is wanted.
  float limit() const { return limit_; }

  /// Lowers the limit, by measuring the k most promising rows that wait.
  void tighten();
  void tighten_if_crowded() {
    if (waiting_.size() >= crowd_) tighten();
  }

  /// Nearest first. It ends the search.
  std::span<const Found> finish();

 private:
  struct Waiting {
    float least_gap;
    Index row;

    bool operator<(const Waiting& other) const { return least_gap < other.least_gap; }
  };

  void insert(float distance, Index row);
  void drop_ruled_out();
  /// Measures the first rows that wait, in order of their bounds, and drops them.
  void settle(std::size_t count);

  const Target* target_ = nullptr;
  const float* query_ = nullptr;
  RowKernel kernel_ = nullptr;
  std::size_t k_ = 0;
  Gauge gauge_;
  float farthest_ = 0;
  float limit_ = 0;
  /// A heap, with the farthest first.
  std::vector<Found> found_;
  std::vector<Waiting> waiting_;
  std::size_t crowd_ = 0;
};

}  // namespace oarlock::vectors
