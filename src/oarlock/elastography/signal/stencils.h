// Finite differences of a masked wave image.
#pragma once

#include <array>
#include <complex>

#include "oarlock/core/array.h"
#include "oarlock/elastography/signal/wave_image.h"

namespace oarlock::elastography::stencils {

using Voxel = std::array<int, 3>;
using Vector = std::array<std::complex<double>, 3>;
using Gradient = std::array<Vector, 3>;  ///< indexed by axis, then by component
using Weights = std::array<double, 3>;   ///< of the voxel before, the voxel, and the one after

inline Voxel moved(Voxel voxel, int axis, int steps) {
  voxel[axis] += steps;
  return voxel;
}

/// Calls `visit(voxel)` on the cube that reaches `radius` voxels from the centre, in the image or
/// not.
template <class Visit>
void for_cube(const Voxel& centre, int radius, const Visit& visit) {
  for (int x = centre[0] - radius; x <= centre[0] + radius; ++x) {
    for (int y = centre[1] - radius; y <= centre[1] + radius; ++y) {
      for (int z = centre[2] - radius; z <= centre[2] + radius; ++z) visit(Voxel{x, y, z});
    }
  }
}

class WaveField {
 public:
  explicit WaveField(const WaveImage& image) : image_(image) {}

  Index voxels() const { return static_cast<Index>(image_.grid.voxels()); }
  double spacing(int axis) const { return image_.grid.spacing[axis]; }

  Index index(const Voxel& voxel) const {
    return (voxel[0] * image_.grid.shape[1] + voxel[1]) * image_.grid.shape[2] + voxel[2];
  }
  Voxel voxel(Index index) const {
    const auto& shape = image_.grid.shape;
    return {index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]};
  }

  /// False outside the image too.
  bool is_tissue(const Voxel& voxel) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (voxel[axis] < 0 || voxel[axis] >= image_.grid.shape[axis]) return false;
    }
    return image_.mask.empty() || image_.mask[index(voxel)] != 0;
  }

  Vector operator[](const Voxel& voxel) const {
    const auto* values = &image_.displacement[3 * static_cast<std::size_t>(index(voxel))];
    return {values[0], values[1], values[2]};
  }

  /// Whether the voxel and its 26 neighbours are tissue, which the functions below require.
  bool is_interior(const Voxel& voxel) const;

  /// Applies one three-point stencil along each axis.
  Vector filtered(const Voxel& voxel, const std::array<Weights, 3>& stencil) const;

  /// Central differences, averaged across their axis. That halves the noise, and leaves an error
  /// of second order that is the same along every axis, so a shear wave shows no divergence.
  Gradient smooth_gradient(const Voxel& voxel) const;

 private:
  WaveImage image_;
};

}  // namespace oarlock::elastography::stencils
