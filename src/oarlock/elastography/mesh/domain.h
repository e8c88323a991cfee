#pragma once

#include <string_view>

#include "oarlock/elastography/grid.h"
#include "oarlock/elastography/mesh/box.h"

namespace oarlock::elastography {

/// The tissue, in the smallest box of voxels around it. All work happens in that box.
class Domain {
 public:
  /// Throws std::invalid_argument for a bad grid, or a mask that has no room for an element.
  Domain(const Grid& grid, Mask mask);

  const Box& box() const { return box_; }
  const std::array<double, 3>& spacing() const { return spacing_; }
  /// The geometric mean of the spacing, which is the unit of length in all equations.
  double unit_length() const { return unit_length_; }
  /// The spacing in that unit.
  std::array<float, 3> aspect() const;

  bool is_tissue(Index voxel) const { return tissue_[voxel] != 0; }
  /// Whether the 3×3×3 voxels from this corner on are all tissue.
  bool starts_element(Index voxel) const { return starts_element_[voxel] != 0; }

  std::size_t grid_voxels() const { return grid_.size(); }
  /// The place on the whole grid of a voxel in the box.
  std::size_t grid_index(const Point& at) const { return grid_.index(at + corner_); }
  /// The same for messages, such as "(3, 0, 12)".
  std::string describe(const Point& at) const;

  /// The values in the box, `components` for each voxel, with zeros outside the tissue. Throws
  /// std::invalid_argument, naming `what`, unless the array fits the grid.
  Array<Complex> crop(std::span<const Complex> values, Index components,
                      std::string_view what) const;

 private:
  Box grid_;
  std::array<double, 3> spacing_;
  double unit_length_ = 0;
  Point corner_{};
  Box box_;
  Array<std::uint8_t> tissue_;
  Array<std::uint8_t> starts_element_;
};

}  // namespace oarlock::elastography
