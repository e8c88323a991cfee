#pragma once

#include "oarlock/optimize/solver/problem.h"

namespace oarlock::optimize {

/// The rows of a model whose bounds are equal.
Array<Index> equality_rows(const ModelData& data);

/// The user's model as the method sees it: a minimization, scaled so that no gradient at the start
/// exceeds 100, with slightly relaxed bounds, and with the derivatives by fixed variables zeroed.
class ScaledProblem final : public Problem {
 public:
  /// Evaluates the model at its start, moved inside the bounds, to choose the scaling.
  ScaledProblem(const Context& context, const ModelData& data, const Program& program,
                SolveStatistics& statistics);

  /// Sets up the first iterate, with its derivatives and the model's own multipliers. Returns
  /// whether everything is finite there.
  bool start(Iterate& iterate, double mu);
  bool has_starting_multipliers() const;

  const Layout& layout() const override { return layout_; }
  bool evaluate(Point& point) override;
  void differentiate(Iterate& iterate, double mu) override;
  void hessian(const Iterate& iterate, Vector diagonal) override;
  bool follow_barrier(double /*mu*/) override { return false; }

  // The parts that restoration builds on. `v` may be that of either problem.
  void evaluate_rows(ConstVector v, Vector out);
  void evaluate_jacobian(ConstVector v);
  void evaluate_hessian(ConstVector v, bool with_objective, ConstVector y, Vector diagonal);

  Evaluator& evaluator() const { return *evaluator_; }

  /// The factor on the objective. It is negative for a maximization.
  double objective_scale() const { return objective_scale_; }
  Violation violation(const Point& point) const;

  /// Fills in the solution's vectors and residuals.
  void report(Iterate& iterate, Solution& solution);

 private:
  ConstVector x_of(ConstVector v) const { return v.slice(0, layout_.variables); }
  void mask_fixed_variables();
  void choose_scaling();

  Context context_;
  const ModelData& data_;
  const Program& program_;
  double& evaluation_seconds_;
  std::unique_ptr<Evaluator> evaluator_;
  Layout layout_;

  Buffer<Index> fixed_variables_;
  Buffer<Index> fixed_in_jacobian_;
  Buffer<Index> fixed_in_hessian_;

  double objective_scale_ = 1;
  bool scales_rows_ = false;
  Buffer<double> row_scale_;
  Buffer<double> row_lower_;
  Buffer<double> row_upper_;
  Buffer<double> scaled_y_;

  // Until `start` hands them to the first iterate.
  Buffer<double> first_v_;
  Buffer<double> first_distance_;
  Buffer<double> first_gradient_;
};

}  // namespace oarlock::optimize
