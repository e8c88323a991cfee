#include "oarlock/optimize/solver/faulty_rows.h"

#include <cmath>

#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/optimize/solver/termination.h"

namespace oarlock::optimize {
namespace {

constexpr std::size_t kMostFaultyRows = 10;

Array<double> fetched_from(Stream& stream, ConstVector values) {
  Array<double> on_host(values.size());
  stream.download(values, std::span(on_host));
  return on_host;
}

std::vector<bool> rows_with_invalid_derivative(Workspace& workspace, Evaluator& evaluator,
                                               const Structure& structure, ConstVector x) {
  const IndexLists& columns = workspace.program().jacobian_columns;
  const Buffer<double> jacobian(workspace.stream().device(), columns.items.size());
  evaluator.jacobian(x, jacobian);
  workspace.kernels().zero_at(structure.fixed_in_jacobian, jacobian);
  const Array<double> entries = fetched_from(workspace.stream(), jacobian);
  std::vector<bool> is_invalid(columns.size());
  for (Index row = 0; row < columns.size(); ++row) {
    for (Index k = columns.starts[row]; k < columns.starts[row + 1]; ++k) {
      if (!std::isfinite(entries[k])) is_invalid[row] = true;
    }
  }
  return is_invalid;
}

std::string describe_row_fault(const FaultyRow& row) {
  if (std::isnan(row.value)) return "is NaN";
  if (std::isinf(row.value)) return "is infinite";
  if (row.has_invalid_derivative) return "has a derivative that is NaN or infinite";
  return row.value < row.lower ? concat("is ", row.value, ", below its bound of ", row.lower)
                               : concat("is ", row.value, ", above its bound of ", row.upper);
}

void name_faulty_row(FaultyRow& row, const ModelData& data) {
  for (const auto& block : data.blocks) {
    const std::size_t place = row.row - block->offset;
    if (block->kind != BlockInfo::Kind::kConstraint || place >= block->size) continue;
    row.name = block->name;
    row.index = indices_of(place, *block);
    row.description =
        concat("row ", row.row, ", ", describe_entry(place, *block), ", ", describe_row_fault(row));
    return;
  }
}

}  // namespace

std::vector<FaultyRow> find_faulty_rows(Workspace& workspace, Evaluator& evaluator,
                                        const Structure& structure, const Numbers& numbers,
                                        const Solution& solution) {
  const bool met_invalid_number = solution.status == Status::kInvalidNumber;
  const bool is_feasible = solution.primal_infeasibility <= kFeasible;
  if (solution.success() || (is_feasible && !met_invalid_number)) return {};

  Stream& stream = workspace.stream();
  const Index rows = workspace.program().rows;
  const ConstVector x =
      solution.on_device ? ConstVector(solution.on_device->x) : cpu_view(std::span(solution.x));
  const Buffer<double> on_device(stream.device(), rows);
  evaluator.constraints(x, on_device);
  const Array<double> values = fetched_from(stream, on_device);
  const Array<double> lower = fetched_from(stream, numbers.rows.lower);
  const Array<double> upper = fetched_from(stream, numbers.rows.upper);
  const std::vector<bool> has_invalid_derivative =
      met_invalid_number ? rows_with_invalid_derivative(workspace, evaluator, structure, x)
                         : std::vector<bool>(rows);

  std::vector<std::pair<double, Index>> ranked;  // by the negated violation
  for (Index row = 0; row < rows; ++row) {
    if (!std::isfinite(values[row]) || has_invalid_derivative[row]) {
      ranked.emplace_back(-std::numeric_limits<double>::infinity(), row);
      continue;
    }
    const double nearest = std::clamp(values[row], lower[row], upper[row]);
    const double violation = std::abs(values[row] - nearest);
    if (violation > kFeasible * std::max(1.0, std::abs(nearest))) {
      ranked.emplace_back(-violation, row);
    }
  }
  std::vector<FaultyRow> worst(std::min(ranked.size(), kMostFaultyRows));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(worst));
  for (std::size_t k = 0; k < worst.size(); ++k) {
    const Index row = ranked[k].second;
    worst[k] = {row, values[row], lower[row], upper[row], has_invalid_derivative[row]};
    name_faulty_row(worst[k], *numbers.data);
  }
  return worst;
}

}  // namespace oarlock::optimize
