#pragma once

#include <memory>
#include <span>

#include "oarlock/elastography/material/model_form.h"

namespace oarlock::elastography {

/// What the unknowns of a group of elements amount to at its Gauss points.
struct Deformation {
  PointVectors displacement;
  PointTensors strain;
  /// Of the pore pressure, if there is one.
  PointVectors pressure_slope;
};

/// The unknowns of a 27-node hexahedron, and the weak form on it. The first three unknowns of a
/// node are its displacement. A `nodal` argument has one PointValues for each unknown of a node.
class Element {
 public:
  virtual ~Element() = default;

  virtual Index unknowns_per_node() const = 0;

  virtual void deform(std::span<const PointValues> nodal, Deformation& deformation) const = 0;

  /// The nodal forces of the material law's `stress`, of the pressure and of inertia.
  virtual void integrate(const Deformation& deformation, const PointTensors& stress,
                         const Coefficients& coefficients, std::span<PointValues> nodal) const = 0;

  /// Multiplies by the volume that each Gauss point stands for.
  virtual void weigh(PointValues& values) const = 0;
};

/// Triquadratic displacement with a linear pressure that may jump between elements. That pair does
/// not lock, and the pressure is eliminated inside each element. `aspect` holds the sides of a
/// voxel, whose product is 1.
std::unique_ptr<Element> make_incompressible_element(const std::array<float, 3>& aspect);

/// Biot's equations, with a triquadratic pore pressure as the fourth unknown.
std::unique_ptr<Element> make_porous_element(const std::array<float, 3>& aspect);

}  // namespace oarlock::elastography
