#include "oarlock/optimize/solver/interior_point.h"

#include "oarlock/core/error.h"
#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/optimize/model/oracles/estimating_evaluator.h"
#include "oarlock/optimize/solver/faulty_rows.h"
#include "oarlock/optimize/solver/restoration.h"
#include "oarlock/optimize/solver/termination.h"
#include "oarlock/sparse/cudss/cudss_choice.h"

namespace oarlock::optimize {
namespace {

constexpr double kFirstMu = 0.1;
/// A warm start is near the end of the central path, so its first μ is this share of a cold one's.
constexpr double kWarmShare = 1e-5;

/// From this iteration on, copying an iterate costs next to nothing beside the solve.
constexpr int kFirstKeptIteration = 20;

constexpr int kMostRecentrings = 2;
constexpr double kRecentredMu = 1e-3;

sparse::Method method_named(std::string_view name) {
  if (name == "auto") return sparse::Method::kAuto;
  if (name == "cudss") return sparse::Method::kCudss;
  return name == "host" ? sparse::Method::kHost : sparse::Method::kLdl;
}

const char* name_of(sparse::Method method) {
  if (method == sparse::Method::kCudss) return "cudss";
  return method == sparse::Method::kHost ? "host" : "ldl";
}

/// What the runs of one solve share. Most solves have one run.
struct Job {
  const Numbers& numbers;
  const SolveOptions& options;
  const WarmStart* warm_start;
  Progress& progress;
  SolveStatistics& statistics;
  /// No other run follows if this one fails.
  bool is_last_resort = false;
};

/// A run under a new scale is warm too, though the caller's `mu_init` was meant for a cold one.
double first_mu(const Job& job) {
  const SolveOptions& options = job.options;
  if (options.mu_init && options.warm_start != nullptr) return *options.mu_init;
  return options.mu_init.value_or(kFirstMu) * (job.warm_start != nullptr ? kWarmShare : 1);
}

Context begin_run(Workspace& workspace, const Job& job) {
  KktMatrix& kkt = workspace.kkt(method_named(job.options.linear_solver));
  kkt.restart(Checkpoint([&progress = job.progress] { progress.checkpoint(); }), job.statistics,
              job.warm_start != nullptr);
  return {workspace.stream(), workspace.kernels(), kkt};
}

class InteriorPoint {
 public:
  /// The evaluator and the structure are the workspace's.
  InteriorPoint(const Job& job, Workspace& workspace, Evaluator& evaluator,
                const Structure& structure)
      : options_(job.options),
        progress_(job.progress),
        is_last_resort_(job.is_last_resort),
        context_(begin_run(workspace, job)),
        problem_(context_, evaluator, structure, job.numbers, options_, job.warm_start,
                 job.statistics),
        termination_(problem_, options_),
        phase_(context_, problem_,
               Barrier(first_mu(job), termination_.complementarity_needed(),
                       options_.barrier_tol_factor)) {
    if (options_.mu_strategy == "adaptive") phase_.adaptive.emplace(context_, problem_.layout());
  }

  void solve(Solution& solution) {
    try {
      solution.status = iterate();
    } catch (const Progress::OutOfTime&) {
      solution.status = Status::kTimeLimit;
    }
    use_full_precision();
    if (restoration_ && return_to_acceptable(solution.status))
      solution.status = Status::kAcceptable;
    problem_.report(phase_.iterate, solution);
    solution.linear_solver = name_of(context_.kkt.method());
  }

  /// Whether the last iterate is optimal only because the objective was scaled for a start that
  /// was far steeper. Under the scale that suits the iterate itself, it is not even acceptable.
  bool is_flattered_by_scaling() const {
    constexpr double kLeastRatio = 100;
    const double scale = std::abs(problem_.objective_scale());
    if (scale * kLeastRatio >= problem_.objective_scale_for(0)) return false;
    const double ratio =
        problem_.objective_scale_for(context_.kernels.largest(phase_.iterate.gradient) / scale) /
        scale;
    return optimality_error(phase_.iterate, 0) * ratio > kLeastRatio * options_.tol &&
           ratio > kLeastRatio;
  }

 private:
  Status iterate() {
    Iterate& iterate = phase_.iterate;
    if (!problem_.start(iterate, phase_.barrier.mu())) return Status::kInvalidNumber;
    if (!problem_.has_starting_multipliers()) {
      phase_.newton.estimate_multipliers(iterate, options_.constr_mult_init_max);
    }
    progress_.log_iteration(problem_, iterate.point, phase_);
    if (!approach_roughly()) return Status::kInvalidNumber;
    for (;;) {
      if (const auto status = termination_.check(iterate)) return *status;
      if (const auto status = progress_.limit()) return *status;
      keep_if_acceptable();
      if (!recentre_if_stuck()) return Status::kSmallStep;
      const Phase::Outcome outcome = phase_.advance();
      if (outcome == Phase::Outcome::kMoved) {
        progress_.count_iteration();
        progress_.log_iteration(problem_, iterate.point, phase_);
      } else if (const auto status = recover(outcome)) {
        return *status;
      }
    }
  }

  void keep_if_acceptable() {
    const Iterate& iterate = phase_.iterate;
    if (progress_.iterations() < kFirstKeptIteration || !termination_.is_acceptable(iterate))
      return;
    if (!last_acceptable_) {
      last_acceptable_.emplace(Point(context_.device(), problem_.layout()),
                               Duals(context_.device(), problem_.layout()));
    }
    copy(context_.stream, iterate.point, last_acceptable_->first);
    copy(context_.stream, iterate.duals, last_acceptable_->second);
  }

  /// Where the optimum lies at infinity, the iterates can pass acceptable points and then get lost
  /// in rounding, from which restoration finds no way back. Returns whether there is such a point.
  bool return_to_acceptable(Status status) {
    const bool is_lost = status == Status::kIterationLimit || status == Status::kInfeasible ||
                         to_string(status) == "failed";
    if (!is_lost || !last_acceptable_) return false;
    progress_.log_remark("Going back to the last acceptable point.");
    copy(context_.stream, last_acceptable_->first, phase_.iterate.point);
    copy(context_.stream, last_acceptable_->second, phase_.iterate.duals);
    problem_.evaluate(phase_.iterate.point);
    problem_.differentiate(phase_.iterate, phase_.barrier.mu());
    return true;
  }

  /// Far from a solution, a tiny μ pins the iterate to its bounds, so it is raised again.
  /// Returns false if that has not helped, and the other strategy is still to be tried.
  bool recentre_if_stuck() {
    const Layout& layout = problem_.layout();
    const double error = optimality_error(phase_.iterate, 0);
    if (layout.rows == 0 || layout.bounds.size() == 0 || !phase_.barrier.is_within_tolerance()) {
      last_unstuck_ = progress_.iterations();
    }
    if (progress_.iterations() - last_unstuck_ < kStuckIterations) return true;
    if (recentrings_++ >= kMostRecentrings) return is_last_resort_;
    phase_.barrier.set(std::min(kRecentredMu, error / 20));
    phase_.line_search.restart();
    last_unstuck_ = progress_.iterations();
    return true;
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
  bool is_last_resort_;
  Context context_;
  ScaledProblem problem_;
  Termination termination_;
  Phase phase_;
  std::optional<Restoration> restoration_;
  std::optional<std::pair<Point, Duals>> last_acceptable_;
  int last_unstuck_ = 0;
  int recentrings_ = 0;
};

/// Solves, and goes on under a new scale for as long as the old one hides an error.
void run(const Job& job, Workspace& workspace, Evaluator& evaluator, const Structure& structure,
         Solution& solution) {
  const auto needs_new_scale = [&](const Job& part, Solution& result) {
    InteriorPoint method(part, workspace, evaluator, structure);
    method.solve(result);
    return result.success() && method.is_flattered_by_scaling();
  };
  for (bool goes_on = needs_new_scale(job, solution); goes_on;) {
    job.progress.log_remark("The objective is far flatter here than at the start. Scaling anew.");
    const WarmStart here(workspace, solution);
    Solution next;
    goes_on =
        needs_new_scale({job.numbers, job.options, &here, job.progress, job.statistics}, next);
    // Rounding may allow no more than the first scale asked for.
    if (to_string(next.status) == "failed") return;
    solution = std::move(next);
  }
}

/// Degenerate problems defeat one rule for μ or the other, but seldom both. The first outcome
/// stands if the second is a failure too.
void retry_with_other_strategy(const Job& job, Workspace& workspace, Evaluator& evaluator,
                               const Structure& structure, Solution& solution) {
  if (structure.layout.bounds.size() == 0) return;
  SolveOptions options = job.options;
  options.mu_strategy = options.mu_strategy == "adaptive" ? "monotone" : "adaptive";
  job.progress.log_remark(concat("Starting again with mu_strategy ", options.mu_strategy, "."));
  Solution second;
  run({job.numbers, options, job.warm_start, job.progress, job.statistics, true}, workspace,
      evaluator, structure, second);
  if (to_string(second.status) != "failed") solution = std::move(second);
}

/// An objective can run away while the rows are still far from met. The rows alone then tell an
/// unbounded problem from an infeasible one.
void check_unbounded(const Job& job, Evaluator& evaluator, Solution& solution) {
  job.progress.log_remark("The iterates diverge. Checking whether the constraints can be met.");
  ModelData rows_alone = *job.numbers.data;
  std::erase_if(rows_alone.patterns, [](const auto& pattern) { return pattern->is_objective(); });
  std::erase_if(rows_alone.oracles, [](const auto& oracle) { return oracle->rows.empty(); });
  Program program(rows_alone, Team(1));
  if (job.options.hessian_approximation != "exact") {
    program = with_estimated_hessian(std::move(program), job.options.limited_memory_max_history);
  }
  Workspace workspace(rows_alone, program);
  Solution check;
  InteriorPoint(job, workspace, workspace.evaluator_for(job.numbers),
                workspace.structure_for(job.numbers))
      .solve(check);
  if (check.status != Status::kInfeasible) return;
  check.objective = evaluator.objective(check.on_device ? Vector(check.on_device->x)
                                                        : cpu_view(std::span(check.x)));
  solution = std::move(check);
}

/// Throws DeviceError if cuDSS was asked for and cannot serve. Says why `auto` passes it over.
void check_cudss(const Device& device, const SolveOptions& options, Progress& progress) {
  const bool is_asked = options.linear_solver == "cudss";
  const bool is_expected = options.linear_solver == "auto" && options.print_level > 0 &&
                           device.backend().info().stack == Stack::kCuda;
  if (!is_asked && !is_expected) return;
  const sparse::CudssChoice choice = sparse::choose_cudss(device);
  if (choice.setup) return;
  if (is_asked) throw DeviceError(choice.why_not);
  progress.log_remark(choice.why_not + "\n");
}

}  // namespace

Solution solve_interior_point(Workspace& workspace, const Numbers& numbers,
                              const SolveOptions& options) {
  const Device& device = numbers.data->device;
  Progress progress(options);
  progress.log_device(device);
  check_cudss(device, options, progress);
  const Structure& structure = workspace.structure_for(numbers);
  std::optional<WarmStart> warm_start;
  if (options.warm_start != nullptr) warm_start.emplace(workspace, *options.warm_start);
  progress.log_model(workspace.program(), structure);

  SolveStatistics statistics;
  const Job job{numbers, options, warm_start ? &*warm_start : nullptr, progress, statistics};
  Evaluator& evaluator = workspace.evaluator_for(numbers);
  Solution solution;
  run(job, workspace, evaluator, structure, solution);
  if (!device.has_double() && to_string(solution.status) == "failed") {
    // Single precision overflows, and some GPUs give a number where a function has none.
    progress.log_remark("Single precision may be to blame. Starting again on the host alone.");
    run(job, workspace, evaluator, structure, solution);
  }
  if (to_string(solution.status) == "failed" && solution.status != Status::kInvalidNumber) {
    retry_with_other_strategy(job, workspace, evaluator, structure, solution);
  }
  if (solution.status == Status::kUnbounded && solution.primal_infeasibility > kFeasible) {
    check_unbounded(job, evaluator, solution);
  }
  find_faults(workspace, evaluator, structure, numbers, solution);
  solution.iterations = progress.iterations();
  solution.statistics = statistics;
  if (!device.has_double()) {
    solution.linear_solver = name_of(sparse::Method::kHost);
    solution.statistics.host_steps = solution.iterations;
  }
  solution.device = device.name();
  solution.owner = numbers.data->identity;
  solution.seconds = progress.seconds();
  progress.log_solution(solution);
  return solution;
}

}  // namespace oarlock::optimize
