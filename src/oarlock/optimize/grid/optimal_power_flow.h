#pragma once

#include <memory>
#include <vector>

#include "oarlock/optimize/grid/case.h"
#include "oarlock/optimize/model.h"

namespace oarlock::optimize::grid {

/// A grid's state, in the order of the case's rows. What is out of service has zeros.
struct OperatingPoint {
  std::vector<double> vm;              ///< per unit
  std::vector<double> va;              ///< radians
  std::vector<double> pg;              ///< per unit
  std::vector<double> qg;              ///< per unit
  std::vector<double> price;           ///< the cost of one more MW of load at each bus
  std::vector<double> reactive_price;  ///< and of one more MVAr
};

/// AC optimal power flow in the polar form of PGLib-OPF, with a variable for each branch flow,
/// from a flat start. It is written with the public modelling interface alone.
class OptimalPowerFlow {
 public:
  /// Throws std::invalid_argument if the case is not valid.
  explicit OptimalPowerFlow(const Case& grid, const Device& device = Device());
  OptimalPowerFlow(OptimalPowerFlow&& other) noexcept;
  OptimalPowerFlow& operator=(OptimalPowerFlow&& other) noexcept;
  ~OptimalPowerFlow();

  const Model& model() const;

  /// `solution` must be one of this model's.
  OperatingPoint operating_point(const Solution& solution) const;

 private:
  struct Formulation;
  std::unique_ptr<Formulation> formulation_;
};

}  // namespace oarlock::optimize::grid
