#include "oarlock/elastography/signal/stencils.h"

namespace oarlock::elastography::stencils {

bool WaveField::is_interior(const Voxel& voxel) const {
  if (!is_tissue(voxel)) return false;
  bool is_surrounded = true;
  for_cube(voxel, 1, [&](const Voxel& near) { is_surrounded = is_surrounded && is_tissue(near); });
  return is_surrounded;
}

Vector WaveField::filtered(const Voxel& voxel, const std::array<Weights, 3>& stencil) const {
  Vector sum{};
  for_cube(voxel, 1, [&](const Voxel& near) {
    double weight = 1;
    for (int axis = 0; axis < 3; ++axis) weight *= stencil[axis][near[axis] - voxel[axis] + 1];
    const Vector value = (*this)[near];
    for (int component = 0; component < 3; ++component) sum[component] += weight * value[component];
  });
  return sum;
}

Gradient WaveField::smooth_gradient(const Voxel& voxel) const {
  constexpr Weights kAverage{1.0 / 6, 4.0 / 6, 1.0 / 6};
  Gradient gradient;
  for (int axis = 0; axis < 3; ++axis) {
    std::array stencil{kAverage, kAverage, kAverage};
    stencil[axis] = {-0.5 / spacing(axis), 0, 0.5 / spacing(axis)};
    gradient[axis] = filtered(voxel, stencil);
  }
  return gradient;
}

}  // namespace oarlock::elastography::stencils
