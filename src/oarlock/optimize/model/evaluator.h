#pragma once

#include <memory>
#include <span>

#include "oarlock/device/stream.h"
#include "oarlock/optimize/model/program.h"

namespace oarlock::optimize {

using Vector = BufferView<double>;
using ConstVector = BufferView<const double>;

/// Runs a Program on one device. Matrices come out in the order of the program's entries.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  virtual double objective(ConstVector x) = 0;
  virtual void gradient(ConstVector x, Vector out) = 0;
  virtual void constraints(ConstVector x, Vector out) = 0;
  virtual void jacobian(ConstVector x, Vector out) = 0;
  /// Of `objective_weight` · f + yᵀc. With a weight of 0 the objective is not evaluated.
  virtual void hessian(ConstVector x, double objective_weight, ConstVector y, Vector diagonal,
                       Vector lower) = 0;
};

/// The evaluator copies `parameters`, and must not outlive `stream` or `program`.
std::unique_ptr<Evaluator> make_evaluator(Stream& stream, const Program& program,
                                          std::span<const double> parameters);

}  // namespace oarlock::optimize
