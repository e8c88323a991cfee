#include "oarlock/optimize/solver/interior_point.h"

#include "oarlock/optimize/solver/restoration.h"
#include "oarlock/optimize/solver/termination.h"

namespace oarlock::optimize {
namespace {

class InteriorPoint {
 public:
  InteriorPoint(const ModelData& data, const Program& program, const SolveOptions& options,
                Progress& progress, SolveStatistics& statistics)
      : options_(options),
        progress_(progress),
        stream_(device_of_vectors(data)),
        kernels_(make_kernels(stream_, program)),
        kkt_(stream_, *kernels_, program, equality_rows(data),
             Checkpoint([&progress] { progress.checkpoint(); }), statistics),
        context_{stream_, *kernels_, kkt_},
        problem_(context_, data, program, statistics),
        termination_(problem_, options),
        phase_(context_, problem_,
               Barrier(options.mu_init, termination_.complementarity_needed())) {}

  void solve(Solution& solution) {
    try {
      solution.status = iterate();
    } catch (const Progress::OutOfTime&) {
      solution.status = Status::kTimeLimit;
    }
    use_full_precision();
    problem_.report(phase_.iterate, solution);
  }

 private:
  Status iterate() {
    Iterate& iterate = phase_.iterate;
    if (!problem_.start(iterate, phase_.barrier.mu())) return Status::kInvalidNumber;
    if (!problem_.has_starting_multipliers()) phase_.newton.estimate_multipliers(iterate);
    progress_.log_iteration(problem_, iterate.point, phase_);
    if (!approach_roughly()) return Status::kInvalidNumber;
    for (;;) {
      if (const auto status = termination_.check(iterate)) return *status;
      if (const auto status = progress_.limit()) return *status;
      const Phase::Outcome outcome = phase_.advance();
      if (outcome == Phase::Outcome::kMoved) {
        progress_.count_iteration();
        progress_.log_iteration(problem_, iterate.point, phase_);
      } else if (const auto status = recover(outcome)) {
        return *status;
      }
    }
  }

  /// Iterates for as long as single precision can make progress. Whatever ends that, the verdict
  /// is left to full precision. Returns whether the iterate is finite in it.
  bool approach_roughly() {
    constexpr double kRoughError = 1e-3;
    constexpr int kMostRoughIterations = 50;
    if (!problem_.evaluator().is_rough()) return true;
    while (optimality_error(phase_.iterate, 0) > kRoughError && phase_.barrier.mu() > kRoughError &&
           progress_.iterations() < kMostRoughIterations && !progress_.limit() &&
           phase_.advance() == Phase::Outcome::kMoved) {
      progress_.count_iteration();
      progress_.log_iteration(problem_, phase_.iterate.point, phase_);
    }
    return use_full_precision();
  }

  bool use_full_precision() {
    if (!problem_.evaluator().is_rough()) return true;
    progress_.log_remark("From here on, the host evaluates the model in double precision.");
    problem_.evaluator().use_full_precision();
    phase_.line_search.restart();
    const bool is_finite = problem_.evaluate(phase_.iterate.point);
    problem_.differentiate(phase_.iterate, phase_.barrier.mu());
    return is_finite;
  }

  std::optional<Status> recover(Phase::Outcome outcome) {
    if (termination_.is_acceptable(phase_.iterate)) return Status::kAcceptable;
    if (outcome == Phase::Outcome::kInvalidNumber) return Status::kInvalidNumber;
    if (outcome == Phase::Outcome::kStalled) return Status::kSmallStep;
    const bool is_feasible = problem_.violation(phase_.iterate.point).relative <= kFeasible;
    if (is_feasible && outcome == Phase::Outcome::kNoDirection) return Status::kStepFailed;
    if (!restoration_) restoration_.emplace(context_, problem_, phase_, progress_, options_.tol);
    return restoration_->run();
  }

  const SolveOptions& options_;
  Progress& progress_;
  Stream stream_;
  std::unique_ptr<Kernels> kernels_;
  KktMatrix kkt_;
  Context context_;
  ScaledProblem problem_;
  Termination termination_;
  Phase phase_;
  std::optional<Restoration> restoration_;
};

/// An objective can run away while the rows are still far from met. The rows alone then tell an
/// unbounded problem from an infeasible one.
void check_unbounded(const ModelData& data, const Program& program, const SolveOptions& options,
                     Progress& progress, Solution& solution) {
  progress.log_remark("The iterates diverge. Checking whether the constraints can be met.");
  ModelData rows_alone = data;
  std::erase_if(rows_alone.patterns, [](const auto& pattern) { return pattern->is_objective(); });
  const Program rows_program(rows_alone, Team(1));
  Solution check;
  InteriorPoint(rows_alone, rows_program, options, progress, solution.statistics).solve(check);
  if (check.status != Status::kInfeasible) return;

  Stream stream(device_of_vectors(data));
  check.objective = make_evaluator(stream, program, data)->objective(stream.upload(check.x));
  check.statistics = solution.statistics;
  solution = std::move(check);
}

}  // namespace

Solution solve_interior_point(const ModelData& data, const Program& program,
                              const SolveOptions& options) {
  options.validate();
  data.require_consistent_bounds();
  checked_index(std::size_t(program.variables) + program.rows, "variables and rows in one model");
  Progress progress(options);
  progress.log_model(data, program);

  Solution solution;
  InteriorPoint(data, program, options, progress, solution.statistics).solve(solution);
  if (!data.device.has_double() && to_string(solution.status) == "failed") {
    // Single precision overflows, and some GPUs give a number where a function has none.
    progress.log_remark("Single precision may be to blame. Starting again on the host alone.");
    ModelData on_host = data;
    on_host.device = Device("cpu");
    InteriorPoint(on_host, program, options, progress, solution.statistics).solve(solution);
  }
  if (solution.status == Status::kUnbounded && solution.primal_infeasibility > kFeasible) {
    check_unbounded(data, program, options, progress, solution);
  }
  solution.iterations = progress.iterations();
  solution.device = data.device.name();
  solution.owner = data.identity;
  solution.seconds = progress.seconds();
  progress.log_solution(solution);
  return solution;
}

}  // namespace oarlock::optimize
