#pragma once

#include "oarlock/vectors/cluster/assignment.h"
#include "oarlock/vectors/resident/scanner.h"

namespace oarlock::vectors {

/// The points stay on a GPU, or pass through it for each step if they do not fit.
class DeviceAssignment final : public Assignment {
 public:
  DeviceAssignment(const Device& gpu, FloatMatrix points, const Work& work);

  void move_to_means(std::span<const Index> clusters, Array<float>& centroids,
                     const Work& work) override;

 private:
  void relabel(FloatMatrix centroids, std::span<const Index> moved, const Work& work) override;

  /// Calls `body(block, rows)` for each part of the points.
  template <class Body>
  void for_parts(const Body& body);
  /// Adds one part's points of each of the clusters to `sums`, and counts them.
  void add_up(Block block, RowsView rows, std::span<const Index> clusters, std::span<double> sums,
              std::span<std::size_t> counts);

  Stream stream_;
  Budget budget_;
  Frame frame_;
  Blocks parts_;
  /// Empty if they do not fit.
  std::vector<DeviceRows> held_;
};

}  // namespace oarlock::vectors
