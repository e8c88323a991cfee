#pragma once

#include "oarlock/vectors/codes/rotation.h"
#include "oarlock/vectors/codes/sign_kernels.h"
#include "oarlock/vectors/codes/space.h"

namespace oarlock::vectors {

/// Where sign codes are made: rows are placed, padded with zeros and rotated.
class RotatedSpace {
 public:
  explicit RotatedSpace(Space space)
      : space_(std::move(space)),
        rotation_(padded_width(space_.dimension())),
        origin_(space_.origin().begin(), space_.origin().end()) {
    origin_.resize(width(), 0);
    rotate(origin_.data());
  }

  void write(ArchiveWriter& archive) const { space_.write(archive); }

  std::size_t width() const { return rotation_.width(); }
  bool is_product() const { return space_.is_product(); }
  bool is_cosine() const { return space_.is_cosine(); }
  std::span<const float> origin() const { return origin_; }

  void place(const float* row, float* to) const {
    space_.place(row, to);
    rotate(to);
  }

  Gauge place_query(const float* query, float* to) const {
    const Gauge gauge = space_.place_query(query, to).gauge;
    rotate(to);
    return gauge;
  }

  /// Turns a whole width of values back. Under the cosine, the length stays lost.
  void undo(float* placed) const {
    rotation_.undo(placed);
    space_.undo(placed);
  }

  Edge edge(const float* centre, const float* row) const {
    return {centre, row, is_product() ? origin_.data() : nullptr, width()};
  }

 private:
  void rotate(float* placed) const {
    // A stray row is pulled in, so that no sum of squares overflows.
    constexpr float kFarthest = 1e12F;
    for (float& value : std::span(placed, space_.dimension())) {
      value = value < kFarthest ? value : kFarthest;
      value = value > -kFarthest ? value : -kFarthest;
    }
    std::fill(placed + space_.dimension(), placed + width(), 0.0F);
    rotation_.apply(placed);
  }

  Space space_;
  Rotation rotation_;
  Array<float> origin_;
};

}  // namespace oarlock::vectors
