#pragma once

#include <functional>
#include <limits>
#include <string>
#include <string_view>

namespace oarlock::optimize {

struct IterationReport;
struct Solution;

/// Where Ipopt has an option, the name and the default are its own.
struct SolveOptions {
  /// Throws std::invalid_argument naming the first option that is out of range.
  void validate() const;

  /// The bound on the scaled optimality error.
  double tol = 1e-8;
  /// What an optimal point also meets, unscaled. A row's violation counts relative to its bound
  /// where that is above 1, and 1e-6 is demanded even if this is looser.
  double constr_viol_tol = 1e-6;
  double dual_inf_tol = 1;
  double compl_inf_tol = 1e-4;
  /// A solve that stays under this for `acceptable_iter` iterations, or can go no further from
  /// such a point, ends as acceptable. 0 iterations turns the first of these off.
  double acceptable_tol = 1e-6;
  int acceptable_iter = 15;
  int max_iter = 3000;
  /// In seconds.
  double max_wall_time = std::numeric_limits<double>::infinity();
  /// The first barrier parameter.
  double mu_init = 0.1;
  /// `monotone` lowers it each time its barrier problem is solved, and `adaptive` chooses it anew
  /// in each iteration for as long as that makes progress.
  std::string mu_strategy = "monotone";

  /// 0 is silent, 1 to 4 print the summary, and 5 and up print each iteration too.
  int print_level = 5;
  /// Receives the log a line at a time, without line ends. The default is standard output.
  std::function<void(std::string_view)> log{};
  /// Called often, on the solving thread. It stops the solve by throwing, and the exception
  /// reaches the caller of `solve`.
  std::function<void()> poll{};
  /// Sees the start and each iterate, on the solving thread. Returning false stops the solve.
  std::function<bool(const IterationReport&)> on_iteration{};

  /// What factors the Newton systems of a model on a GPU: `ldl` (our own, there), `cudss`, `host`,
  /// or `auto` for cuDSS where it works and else `ldl`. If `cudss` cannot, it is a DeviceError.
  std::string linear_solver = "auto";
  /// A solution of this size, whose values and multipliers take the place of the model's start.
  const Solution* warm_start = nullptr;
  /// If false, the vectors of a solve on a GPU are only in `Solution::on_device`.
  bool download = true;
};

}  // namespace oarlock::optimize
