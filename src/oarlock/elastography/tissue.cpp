#include "oarlock/elastography/tissue.h"

#include <cmath>

#include "oarlock/elastography/checks.h"

namespace oarlock::elastography {
namespace {

void check_axes(const std::array<std::array<double, 3>, 3>& axes) {
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j <= i; ++j) {
      const double dot = std::inner_product(axes[i].begin(), axes[i].end(), axes[j].begin(), 0.0);
      if (!(std::abs(dot - (i == j ? 1 : 0)) < 1e-3)) {
        throw std::invalid_argument("the axes must be unit vectors at right angles");
      }
    }
  }
}

}  // namespace

void Tissue::validate() const {
  check_range("the density", density, 10, 1e5, " kg/m^3");
  check_range("the bulk modulus", bulk_modulus, 1e3, 1e7, " Pa");
  const bool has_fibres =
      model == Model::kTransverselyIsotropic || model == Model::kGeneralizedAnisotropic;
  if (has_fibres == fibres.empty()) {
    throw std::invalid_argument(has_fibres ? "this tissue model needs the directions of the fibres"
                                           : "this tissue model has no fibres");
  }
  check_axes(axes);
  check_range("the conductivity", pores.conductivity, 1e-16, 1e-2, " m^4/(N s)");
  check_range("the porosity", pores.porosity, 0.001, 0.999);
  check_range("the fluid density", pores.fluid_density, 10, 1e5, " kg/m^3");
  check_range("the added density", pores.added_density, 0, 1e5, " kg/m^3");
  if (reference_frequency != 0) check_frequency(reference_frequency);
}

}  // namespace oarlock::elastography
