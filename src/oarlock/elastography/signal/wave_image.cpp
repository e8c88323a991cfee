#include "oarlock/elastography/signal/wave_image.h"

#include <cmath>
#include <stdexcept>

#include "oarlock/core/array.h"
#include "oarlock/core/text.h"
#include "oarlock/elastography/signal/stencils.h"

namespace oarlock::elastography {

void WaveImage::validate() const {
  const auto& [shape, spacing] = grid;
  std::size_t voxels = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] < 1 || !(spacing[axis] > 0) || !std::isfinite(spacing[axis])) {
      throw std::invalid_argument(concat("WaveImage: axis ", axis, " has ", shape[axis],
                                         " voxels of size ", spacing[axis],
                                         ", and both must be positive"));
    }
    voxels = checked_index(voxels * shape[axis], "voxels");
  }
  if ((!mask.empty() && mask.size() != voxels) || displacement.size() != 3 * voxels) {
    throw std::invalid_argument(concat("WaveImage: the shape has ", voxels,
                                       " voxels, but the mask has ", mask.size(),
                                       " values and the displacement ", displacement.size()));
  }
  const stencils::WaveField field(*this);
  for (Index index = 0; index < field.voxels(); ++index) {
    const stencils::Voxel voxel = field.voxel(index);
    if (!field.is_tissue(voxel)) continue;
    for (const std::complex<double> value : field[voxel]) {
      if (std::isfinite(value.real()) && std::isfinite(value.imag())) continue;
      throw std::invalid_argument(concat("WaveImage: the displacement is not finite at voxel (",
                                         joined(voxel, ", "), "), inside the mask"));
    }
  }
}

}  // namespace oarlock::elastography
