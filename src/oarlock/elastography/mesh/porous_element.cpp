#include "oarlock/elastography/mesh/element.h"

namespace oarlock::elastography {
namespace {

/// The places in PointTensors of xx, xy and xz.
constexpr std::array<int, 3> kFirstTensorRow{0, 5, 4};

/// sum = a·x + b·y
void combine_points(Complex a, const PointValues& x, Complex b, const PointValues& y,
                    PointValues& sum) {
  for (Index point = 0; point < kElementNodes; ++point) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      sum[point].set(lane, times(a, x[point].get(lane)) + times(b, y[point].get(lane)));
    }
  }
}

/// The pressure is treated as the first component of a displacement of the solid element, whose
/// strain then holds its slope, and whose forces hold the divergence of a flux.
class PorousElement final : public Element {
 public:
  explicit PorousElement(const std::array<float, 3>& aspect)
      : solid_(make_incompressible_element(aspect)) {}

  Index unknowns_per_node() const override { return 4; }

  void deform(std::span<const PointValues> nodal, Deformation& deformation) const override {
    solid_->deform(std::array<PointValues, 4>{nodal[3]}, deformation);
    for (int axis = 0; axis < 3; ++axis) {
      const PointValues& strain = deformation.strain[kFirstTensorRow[axis]];
      combine_points(1, strain, axis == 0 ? 0.0F : 1.0F, strain, deformation.pressure_slope[axis]);
    }
    solid_->deform(nodal, deformation);
  }

  void integrate(const Deformation& deformation, const PointTensors& stress,
                 const Coefficients& coefficients, std::span<PointValues> nodal) const override {
    Deformation loads{};
    PointTensors flux{};
    for (int axis = 0; axis < 3; ++axis) {
      const PointValues& motion = deformation.displacement[axis];
      const PointValues& slope = deformation.pressure_slope[axis];
      combine_points(coefficients.inertia - coefficients.slip, motion, -coefficients.coupling,
                     slope, loads.displacement[axis]);
      combine_points(coefficients.coupling, motion, coefficients.mobility, slope,
                     flux[kFirstTensorRow[axis]]);
    }
    solid_->integrate(loads, flux, {}, nodal);
    nodal[3] = nodal[0];
    solid_->integrate(loads, stress, {.inertia = 1}, nodal);
  }

  void weigh(PointValues& values) const override { solid_->weigh(values); }

 private:
  std::unique_ptr<Element> solid_;
};

}  // namespace

std::unique_ptr<Element> make_porous_element(const std::array<float, 3>& aspect) {
  return std::make_unique<PorousElement>(aspect);
}

}  // namespace oarlock::elastography
