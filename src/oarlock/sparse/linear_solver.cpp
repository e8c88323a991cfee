#include "oarlock/sparse/linear_solver.h"

#include <optional>

#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/sparse/ldlt.h"
#include "oarlock/sparse/ordering.h"
#include "oarlock/sparse/pairing.h"
#include "oarlock/sparse/pivot_search.h"
#include "oarlock/sparse/refinement.h"

namespace oarlock::sparse {
namespace {

template <class T>
class CpuLinearSolver final : public LinearSolver<T> {
 public:
  CpuLinearSolver(Team team, SymmetricPattern pattern, Array<Index> needy, Checkpoint checkpoint)
      : team_(team),
        pattern_(std::move(pattern)),
        needy_(std::move(needy)),
        checkpoint_(std::move(checkpoint)) {}

  Inertia factor(BufferView<const T> values) override {
    if (values.size() != std::size_t(pattern_.value_count())) {
      throw std::invalid_argument(concat("factor: the pattern has ", pattern_.value_count(),
                                         " values but the matrix has ", values.size()));
    }
    values_ = cpu_span(values);
    if (!factors_) {
      tree_.emplace(order_pivots(pattern_, pair_rows(pattern_, values_, needy_)));
      checkpoint_();
      factors_.emplace(pattern_, *tree_, team_);
      refinement_.emplace(pattern_, team_);
    }
    return factors_->factor(values_, checkpoint_);
  }

  Inertia repivot() override {
    require_factors("repivot");
    // Each search starts from the tree of the analysis, so that delays do not pile up.
    const EliminationTree stable(pattern_, search_pivots(pattern_, values_, *tree_, checkpoint_));
    factors_.emplace(pattern_, stable, team_);
    return factors_->factor(values_, checkpoint_);
  }

  Accuracy solve(BufferView<const T> rhs, BufferView<T> solution, double tolerance,
                 BufferView<const Real<T>> weights) override {
    require_factors("solve");
    const std::size_t size = pattern_.size();
    Accuracy worst;
    for (std::size_t first = 0; size > 0 && first < rhs.size(); first += size) {
      const Accuracy accuracy = refinement_->solve(
          *factors_, values_, cpu_span(weights), cpu_span(rhs.slice(first, size)),
          cpu_span(solution.slice(first, size)), tolerance);
      worst.error = std::max(worst.error, accuracy.error);
      worst.amplification = std::max(worst.amplification, accuracy.amplification);
      worst.solves += accuracy.solves;
    }
    return worst;
  }

 private:
  void require_factors(const char* operation) const {
    if (!factors_) throw std::logic_error(concat(operation, ": no matrix has been factored"));
  }

  Team team_;
  SymmetricPattern pattern_;
  Array<Index> needy_;
  Checkpoint checkpoint_;
  std::span<const T> values_;
  std::optional<EliminationTree> tree_;
  std::optional<Ldlt<T>> factors_;
  std::optional<Refinement<T>> refinement_;
};

}  // namespace

template <class T>
std::unique_ptr<LinearSolver<T>> make_linear_solver(Stream& stream, SymmetricPattern pattern,
                                                    Array<Index> needy, Checkpoint checkpoint) {
  return std::make_unique<CpuLinearSolver<T>>(cpu_team(stream), std::move(pattern),
                                              std::move(needy), std::move(checkpoint));
}

#define OARLOCK_INSTANTIATE(T)                                                            \
  template std::unique_ptr<LinearSolver<T>> make_linear_solver(Stream&, SymmetricPattern, \
                                                               Array<Index>, Checkpoint);
OARLOCK_FOR_EACH_SCALAR(OARLOCK_INSTANTIATE)

}  // namespace oarlock::sparse
