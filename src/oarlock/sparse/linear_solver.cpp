#include "oarlock/sparse/linear_solver.h"

#include <optional>

#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/sparse/gpu/gpu_refinement.h"
#include "oarlock/sparse/ldlt.h"
#include "oarlock/sparse/ordering.h"
#include "oarlock/sparse/pairing.h"
#include "oarlock/sparse/pivot_search.h"
#include "oarlock/sparse/refinement.h"

namespace oarlock::sparse {
namespace {

/// The numerical work on the CPU.
template <class T>
class OnCpu {
 public:
  static constexpr TreeShape kShape = TreeShape::kAny;

  OnCpu(Stream& stream, const SymmetricPattern& pattern)
      : team_(cpu_team(stream)), pattern_(pattern), refinement_(pattern, team_) {}

  std::span<const T> on_host(BufferView<const T> values) const { return cpu_span(values); }
  void plan(const EliminationTree& tree) {
    factors_.reset();
    factors_ = std::make_unique<Ldlt<T>>(pattern_, tree, team_);
  }
  Inertia factor(BufferView<const T> values, const Checkpoint& checkpoint) {
    return factors_->factor(cpu_span(values), checkpoint);
  }
  Accuracy solve(BufferView<const T> values, BufferView<const Real<T>> weights,
                 BufferView<const T> rhs, BufferView<T> solution, double tolerance) {
    return refinement_.solve(*factors_, cpu_span(values), cpu_span(weights), cpu_span(rhs),
                             cpu_span(solution), tolerance);
  }

 private:
  Team team_;
  const SymmetricPattern& pattern_;
  std::unique_ptr<Ldlt<T>> factors_;
  Refinement<T> refinement_;
};

/// The same on a GPU. The host reads the matrix only to choose an order.
class OnGpu {
 public:
  static constexpr TreeShape kShape = TreeShape::kShallow;

  OnGpu(Stream& stream, const SymmetricPattern& pattern)
      : stream_(stream), pattern_(pattern), refinement_(stream, pattern) {}

  Array<double> on_host(BufferView<const double> values) const {
    Array<double> host(values.size());
    stream_.download(values, std::span(host));
    return host;
  }
  void plan(const EliminationTree& tree) {
    factors_.reset();
    factors_ = std::make_unique<GpuLdlt>(stream_, LevelPlan(pattern_, tree));
  }
  Inertia factor(BufferView<const double> values, const Checkpoint& checkpoint) {
    return factors_->factor(values, checkpoint);
  }
  Accuracy solve(BufferView<const double> values, BufferView<const double> weights,
                 BufferView<const double> rhs, BufferView<double> solution, double tolerance) {
    return refinement_.solve(*factors_, values, weights, rhs, solution, tolerance);
  }

 private:
  Stream& stream_;
  const SymmetricPattern& pattern_;
  std::unique_ptr<GpuLdlt> factors_;
  GpuRefinement refinement_;
};

template <class T, class Work>
class FixedOrderSolver final : public LinearSolver<T> {
 public:
  FixedOrderSolver(Stream& stream, SymmetricPattern pattern, Array<Index> needy,
                   Checkpoint checkpoint)
      : pattern_(std::move(pattern)),
        needy_(std::move(needy)),
        checkpoint_(std::move(checkpoint)),
        work_(stream, pattern_) {}

  Inertia factor(BufferView<const T> values) override {
    if (values.size() != std::size_t(pattern_.value_count())) {
      throw std::invalid_argument(concat("factor: the pattern has ", pattern_.value_count(),
                                         " values but the matrix has ", values.size()));
    }
    values_ = values;
    if (!is_planned_) {
      tree_.emplace(order_pivots(pattern_, pair_rows<T>(pattern_, work_.on_host(values_), needy_),
                                 Work::kShape));
      checkpoint_();
      plan(*tree_);
    }
    return work_.factor(values_, checkpoint_);
  }

  Inertia repivot() override {
    require_factors("repivot");
    // Each search starts from the tree of the analysis, so that delays do not pile up.
    plan({pattern_, search_pivots<T>(pattern_, work_.on_host(values_), *tree_, checkpoint_)});
    return work_.factor(values_, checkpoint_);
  }

  Accuracy solve(BufferView<const T> rhs, BufferView<T> solution, double tolerance,
                 BufferView<const Real<T>> weights) override {
    require_factors("solve");
    const std::size_t size = pattern_.size();
    Accuracy worst;
    for (std::size_t first = 0; size > 0 && first < rhs.size(); first += size) {
      const Accuracy accuracy = work_.solve(values_, weights, rhs.slice(first, size),
                                            solution.slice(first, size), tolerance);
      worst.error = std::max(worst.error, accuracy.error);
      worst.amplification = std::max(worst.amplification, accuracy.amplification);
      worst.solves += accuracy.solves;
    }
    return worst;
  }

 private:
  void plan(const EliminationTree& tree) {
    is_planned_ = false;
    work_.plan(tree);
    is_planned_ = true;
  }

  void require_factors(const char* operation) const {
    if (!is_planned_) throw std::logic_error(concat(operation, ": no matrix has been factored"));
  }

  SymmetricPattern pattern_;
  Array<Index> needy_;
  Checkpoint checkpoint_;
  Work work_;
  BufferView<const T> values_;
  std::optional<EliminationTree> tree_;
  bool is_planned_ = false;
};

}  // namespace

template <class T>
std::unique_ptr<LinearSolver<T>> make_linear_solver(Stream& stream, SymmetricPattern pattern,
                                                    Array<Index> needy, Checkpoint checkpoint) {
  if constexpr (std::is_same_v<T, double>) {
    if (!stream.device().is_cpu()) {
      return std::make_unique<FixedOrderSolver<T, OnGpu>>(stream, std::move(pattern),
                                                          std::move(needy), std::move(checkpoint));
    }
  }
  return std::make_unique<FixedOrderSolver<T, OnCpu<T>>>(stream, std::move(pattern),
                                                         std::move(needy), std::move(checkpoint));
}

#define OARLOCK_INSTANTIATE(T)                                                            \
  template std::unique_ptr<LinearSolver<T>> make_linear_solver(Stream&, SymmetricPattern, \
                                                               Array<Index>, Checkpoint);
OARLOCK_FOR_EACH_SCALAR(OARLOCK_INSTANTIATE)

}  // namespace oarlock::sparse
