#pragma once

#include "oarlock/vectors/codes/float_kernels.h"
#include "oarlock/vectors/metric.h"
#include "oarlock/vectors/storage/archive.h"

namespace oarlock::vectors {

/// Turns one query's distances into gaps, the unit of all estimates and bounds. A gap is half the
/// squared distance between placed rows, or their negated product before they were centred.
struct Gauge {
  double unit = 1;
  bool squares = false;

  float gap(float distance) const {
    return static_cast<float>(squares ? unit * distance * distance : unit * distance);
  }
};

/// Where codes are made. A row is placed in it by scaling it to length 1 under the cosine,
/// subtracting the centre of the data, and scaling by a power of two that makes a typical row about
/// 1 long. So no common offset or magnitude costs digits.
class Space {
 public:
  /// Fits it to a sample of the rows, of which there is at least one.
  Space(Metric metric, FloatMatrix rows);
  Space(Metric metric, std::size_t dimension, ArchiveReader& archive);
  void write(ArchiveWriter& archive) const;

  std::size_t dimension() const { return centre_.size(); }
  bool is_product() const { return metric_ == Metric::kNegatedInnerProduct; }
  bool is_cosine() const { return metric_ == Metric::kCosine; }

  /// What to add to a placed row to undo the centring.
  std::span<const float> origin() const { return origin_; }

  /// How far the gaps of a placed row may be from its true ones, as a length.
  using Doubt = float;

  Doubt place(const float* row, float* to) const;

  /// Undoes the centring and the power of two, in place.
  void undo(float* placed) const;

  struct Query {
    Gauge gauge;
    Doubt doubt;
  };

  /// Under the inner product, it first scales the query to the length of a typical row.
  Query place_query(const float* query, float* to) const;

 private:
  /// Subtracts the centre from the row, scaled to the length.
  bool place_with_length(const float* row, double length, double wanted, float* to) const;
  void set_origin();

  Metric metric_;
  Stored<float> centre_;
  double scale_ = 1;
  double typical_length_ = 1;
  Array<float> origin_;
};

}  // namespace oarlock::vectors
