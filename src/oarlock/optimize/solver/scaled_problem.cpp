#include "oarlock/optimize/solver/scaled_problem.h"

#include <algorithm>
#include <cmath>

#include "oarlock/core/stopwatch.h"
#include "oarlock/optimize/solver/interior_start.h"

namespace oarlock::optimize {
namespace {

constexpr double kLargestGradient = 100;
constexpr double kSmallestScale = 1e-8;

double scale_for(double largest_gradient) {
  if (largest_gradient <= kLargestGradient) return 1;
  return std::max(kLargestGradient / largest_gradient, kSmallestScale);
}

template <class T>
Array<std::remove_const_t<T>> on_host(Stream& stream, BufferView<T> view) {
  Array<std::remove_const_t<T>> host(view.size());
  stream.download(view, std::span(host));
  return host;
}

}  // namespace

Array<Index> equality_rows(const ModelData& data) {
  Array<Index> rows;
  rows.reserve(data.rows.size());
  for (Index row = 0; row < data.rows.size(); ++row) {
    if (data.rows.lower[row] == data.rows.upper[row]) rows.push_back(row);
  }
  return rows;
}

ScaledProblem::ScaledProblem(const Context& context, const ModelData& data, const Program& program,
                             SolveStatistics& statistics)
    : context_(context),
      data_(data),
      program_(program),
      evaluation_seconds_(statistics.evaluation_seconds),
      evaluator_(make_evaluator(context.stream, program, data)),
      layout_{program.variables, program.rows, 1, {}, {}},
      row_scale_(context.device(), program.rows),
      row_lower_(context.stream.upload(data.rows.lower)),
      row_upper_(context.stream.upload(data.rows.upper)),
      first_v_(context.device(), layout_.entries()),
      first_gradient_(context.device(), layout_.entries()) {
  Stream& stream = context.stream;
  const BoundedVector& variables = data.variables;
  InteriorStart start(layout_.entries());
  for (Index k = 0; k < program.variables; ++k) {
    start.add(variables.start[k], variables.lower[k], variables.upper[k], 1);
  }
  stream.upload(start.v, first_v_.slice(0, program.variables));
  mask_fixed_variables();
  choose_scaling();

  const Vector slacks = first_v_.slice(program.variables, program.rows);
  evaluate_rows(first_v_, slacks);
  const Array<double> values = on_host(stream, slacks);
  const Array<double> scale = on_host<double>(stream, row_scale_);
  for (Index row = 0; row < program.rows; ++row) {
    start.add(values[row], data.rows.lower[row], data.rows.upper[row], scale[row]);
  }
  stream.upload(std::span(start.v).subspan(program.variables), slacks);
  first_distance_ = stream.upload(start.distance);
  layout_.entry_bounds = stream.upload(start.entry_bounds);
  layout_.bounds = stream.upload(start.bounds);
}

void ScaledProblem::mask_fixed_variables() {
  const auto is_fixed = [&](Index k) {
    return data_.variables.lower[k] == data_.variables.upper[k];
  };
  Array<Index> fixed;
  for (Index k = 0; k < program_.variables; ++k) {
    if (is_fixed(k)) fixed.push_back(k);
  }
  if (fixed.empty()) return;
  const auto entries_to_mask = [&](const IndexLists& matrix, bool rows_are_variables) {
    Array<Index> entries;
    for (Index row = 0; row < matrix.size(); ++row) {
      for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k) {
        if (is_fixed(matrix.items[k]) || (rows_are_variables && is_fixed(row)))
          entries.push_back(k);
      }
    }
    return context_.stream.upload(entries);
  };
  fixed_variables_ = context_.stream.upload(fixed);
  fixed_in_jacobian_ = entries_to_mask(program_.jacobian_columns, false);
  fixed_in_hessian_ = entries_to_mask(program_.hessian_columns, true);
}

/// Leaves the scaled derivatives at the start in `first_gradient_` and the KKT matrix.
void ScaledProblem::choose_scaling() {
  Kernels& kernels = context_.kernels;
  kernels.fill(first_gradient_, 0);
  evaluator_->gradient(x_of(first_v_), first_gradient_.slice(0, layout_.variables));
  kernels.zero_at(fixed_variables_, first_gradient_);
  objective_scale_ = scale_for(kernels.largest(first_gradient_)) * (data_.minimize ? 1 : -1);
  kernels.scale(objective_scale_, first_gradient_);

  evaluate_jacobian(first_v_);
  kernels.largest_in_rows(context_.kkt.jacobian(), row_scale_);
  Array<double> scale = on_host<double>(context_.stream, row_scale_);
  for (double& factor : scale) {
    factor = scale_for(factor);
    scales_rows_ |= factor != 1;
  }
  context_.stream.upload(scale, row_scale_);
  if (!scales_rows_) return;
  scaled_y_ = Buffer<double>(context_.device(), layout_.rows);
  kernels.scale_rows(row_scale_, context_.kkt.jacobian());
}

bool ScaledProblem::has_starting_multipliers() const {
  return std::any_of(data_.rows.start.begin(), data_.rows.start.end(),
                     [](double y) { return y != 0; });
}

bool ScaledProblem::start(Iterate& iterate, double mu) {
  iterate.point.v = std::move(first_v_);
  iterate.point.distance = std::move(first_distance_);
  iterate.gradient = std::move(first_gradient_);
  context_.kernels.fill(iterate.duals.z, 1);
  context_.kernels.fill(iterate.duals.y, 0);
  if (has_starting_multipliers()) {
    Array<double> y = on_host<double>(context_.stream, row_scale_);
    for (Index row = 0; row < layout_.rows; ++row) {
      y[row] = data_.rows.start[row] * std::abs(objective_scale_) / y[row];
    }
    context_.stream.upload(y, iterate.duals.y);
  }
  context_.kernels.measure_iterate(layout_, context_.kkt.jacobian(), mu, iterate);
  return evaluate(iterate.point) && std::isfinite(iterate.errors.dual_sum);
}

bool ScaledProblem::evaluate(Point& point) {
  {
    const ScopedTimer timer(evaluation_seconds_);
    point.merit.objective = objective_scale_ * evaluator_->objective(x_of(point.v));
  }
  evaluate_rows(point.v, point.residual);
  context_.kernels.measure_point(layout_, point);
  return point.merit.is_finite();
}

void ScaledProblem::differentiate(Iterate& iterate, double mu) {
  {
    const ScopedTimer timer(evaluation_seconds_);
    const Vector gradient = iterate.gradient.slice(0, layout_.variables);
    evaluator_->gradient(x_of(iterate.point.v), gradient);
    if (objective_scale_ != 1) context_.kernels.scale(objective_scale_, gradient);
  }
  evaluate_jacobian(iterate.point.v);
  context_.kernels.measure_iterate(layout_, context_.kkt.jacobian(), mu, iterate);
}

void ScaledProblem::hessian(const Iterate& iterate, Vector diagonal) {
  evaluate_hessian(iterate.point.v, true, iterate.duals.y, diagonal);
}

void ScaledProblem::evaluate_rows(ConstVector v, Vector out) {
  const ScopedTimer timer(evaluation_seconds_);
  evaluator_->constraints(x_of(v), out);
  if (scales_rows_) context_.kernels.multiply(row_scale_, out, out);
}

void ScaledProblem::evaluate_jacobian(ConstVector v) {
  const ScopedTimer timer(evaluation_seconds_);
  const Vector jacobian = context_.kkt.jacobian();
  evaluator_->jacobian(x_of(v), jacobian);
  context_.kernels.zero_at(fixed_in_jacobian_, jacobian);
  if (scales_rows_) context_.kernels.scale_rows(row_scale_, jacobian);
}

void ScaledProblem::evaluate_hessian(ConstVector v, bool with_objective, ConstVector y,
                                     Vector diagonal) {
  const ScopedTimer timer(evaluation_seconds_);
  if (scales_rows_) {
    context_.kernels.multiply(row_scale_, y, scaled_y_);
    y = scaled_y_;
  }
  evaluator_->hessian(x_of(v), with_objective ? objective_scale_ : 0, y,
                      diagonal.slice(0, layout_.variables), context_.kkt.hessian_lower());
  context_.kernels.zero_at(fixed_in_hessian_, context_.kkt.hessian_lower());
}

Violation ScaledProblem::violation(const Point& point) const {
  return context_.kernels.violation(layout_, point, row_scale_, row_lower_, row_upper_);
}

void ScaledProblem::report(Iterate& iterate, Solution& solution) {
  Stream& stream = context_.stream;
  const Index variables = layout_.variables;
  const double unscale = 1 / std::abs(objective_scale_);
  // The multipliers of fixed variables are what is left of the gradient, unmasked.
  Array<double> remainder;
  if (fixed_variables_.size() > 0) {
    fixed_in_jacobian_ = {};
    differentiate(iterate, 0);
    remainder = on_host(stream, iterate.lagrangian_gradient.slice(0, variables));
  }
  solution.objective = iterate.point.merit.objective / objective_scale_;
  solution.primal_infeasibility = std::isfinite(iterate.point.merit.violation)
                                      ? violation(iterate.point).absolute
                                      : iterate.point.merit.violation;
  solution.dual_infeasibility = std::isfinite(iterate.errors.dual_sum)
                                    ? iterate.errors.dual * unscale
                                    : iterate.errors.dual_sum;
  solution.complementarity = iterate.errors.greatest_product * unscale;

  solution.x.resize(variables);
  stream.download(x_of(iterate.point.v), std::span(solution.x));
  solution.y.resize(layout_.rows);
  context_.kernels.multiply(row_scale_, iterate.duals.y, iterate.duals.y);
  context_.kernels.scale(unscale, iterate.duals.y);
  stream.download<double>(iterate.duals.y, solution.y);

  const Array<double> z = on_host<double>(stream, iterate.duals.z);
  const Array<EntryBounds> entry_bounds = on_host(stream, layout_.entry_bounds.slice(0, variables));
  solution.z_lower.assign(variables, 0.0);
  solution.z_upper.assign(variables, 0.0);
  for (Index k = 0; k < variables; ++k) {
    const EntryBounds bounds = entry_bounds[k];
    if (bounds.is_fixed()) {
      (remainder[k] > 0 ? solution.z_lower : solution.z_upper)[k] =
          std::abs(remainder[k]) * unscale;
      continue;
    }
    double& worst = solution.primal_infeasibility;
    if (bounds.lower != kNone) {
      solution.z_lower[k] = z[bounds.lower] * unscale;
      worst = std::max(worst, data_.variables.lower[k] - solution.x[k]);
    }
    if (bounds.upper != kNone) {
      solution.z_upper[k] = z[bounds.upper] * unscale;
      worst = std::max(worst, solution.x[k] - data_.variables.upper[k]);
    }
  }
}

}  // namespace oarlock::optimize
