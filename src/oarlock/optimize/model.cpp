#include "oarlock/optimize/model.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "oarlock/device/cpu/cpu_backend.h"
#include "oarlock/optimize/model/evaluator.h"
#include "oarlock/optimize/solver/interior_point.h"

namespace oarlock::optimize {
namespace {

using Kind = BlockInfo::Kind;

struct FieldInfo {
  const char* name;
  Kind kind;
  std::span<double> values;
};

FieldInfo describe_field(ModelData& data, Model::Field field) {
  switch (field) {
    case Model::Field::kStart: return {"start", Kind::kVariable, data.variables.start};
    case Model::Field::kLvar: return {"lvar", Kind::kVariable, data.variables.lower};
    case Model::Field::kUvar: return {"uvar", Kind::kVariable, data.variables.upper};
    case Model::Field::kMultiplierStart: return {"start", Kind::kConstraint, data.rows.start};
    case Model::Field::kLcon: return {"lcon", Kind::kConstraint, data.rows.lower};
    case Model::Field::kUcon: return {"ucon", Kind::kConstraint, data.rows.upper};
    case Model::Field::kParameter: break;
  }
  return {"the value", Kind::kParameter, data.parameters};
}

void require_size(const char* name, std::size_t expected, std::size_t given) {
  if (given == expected) return;
  throw std::invalid_argument(concat(name, ": expected ", expected, " elements, got ", given));
}

/// One evaluation at a point on the host.
struct Evaluation {
  Evaluation(const ModelData& data, const Program& program, std::span<const double> point)
      : stream(device_of_vectors(data)), evaluator(make_evaluator(stream, program, data)) {
    require_size("x", program.variables, point.size());
    x = stream.upload(point);
  }

  std::vector<double> download(ConstVector values) {
    std::vector<double> host(values.size());
    stream.download(values, std::span(host));
    return host;
  }

  std::vector<double> run(void (Evaluator::*function)(ConstVector, Vector), std::size_t size) {
    const Buffer<double> out(stream.device(), size);
    (*evaluator.*function)(x, out);
    return download(out);
  }

  Stream stream;
  std::unique_ptr<Evaluator> evaluator;
  Buffer<double> x;
};

std::vector<Model::Entry> entries_of(const IndexLists& columns, const std::vector<double>& values) {
  std::vector<Model::Entry> entries;
  entries.reserve(values.size());
  for (Index row = 0; row < columns.size(); ++row) {
    for (const Index column : columns[row])
      entries.push_back({row, column, values[entries.size()]});
  }
  return entries;
}

}  // namespace

struct Model::State {
  explicit State(std::shared_ptr<ModelData> from)
      : data(std::move(from)), program(*data, host_team(data->device)) {}

  /// The data as it is now. A later `set` does not change it.
  std::shared_ptr<const ModelData> snapshot() {
    const std::lock_guard lock(mutex);
    return data;
  }
  Evaluation at(std::span<const double> x) { return {*snapshot(), program, x}; }

  std::mutex mutex;
  std::shared_ptr<ModelData> data;
  const Program program;
};

Model::Model(const Core& core) : state_(std::make_unique<State>(core.data())) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

std::size_t Model::nvar() const { return state_->program.variables; }
std::size_t Model::ncon() const { return state_->program.rows; }
std::size_t Model::nnzj() const { return state_->program.jacobian.terms; }
std::size_t Model::nnzh() const { return state_->program.hessian.terms; }
bool Model::minimize() const { return state_->snapshot()->minimize; }

double Model::objective(std::span<const double> x) const {
  const Evaluation evaluation = state_->at(x);
  return evaluation.evaluator->objective(evaluation.x);
}

std::vector<double> Model::gradient(std::span<const double> x) const {
  return state_->at(x).run(&Evaluator::gradient, nvar());
}

std::vector<double> Model::constraints(std::span<const double> x) const {
  return state_->at(x).run(&Evaluator::constraints, ncon());
}

double Model::violation(std::span<const double> x) const {
  const std::vector<double> values = constraints(x);
  const auto data = state_->snapshot();
  const BoundedVector& rows = data->rows;
  double worst = 0;
  for (Index row = 0; row < rows.size(); ++row) {
    if (std::isnan(values[row])) return values[row];
    worst = std::max({worst, rows.lower[row] - values[row], values[row] - rows.upper[row]});
  }
  return worst;
}

std::vector<Model::Entry> Model::jacobian(std::span<const double> x) const {
  const IndexLists& columns = state_->program.jacobian_columns;
  return entries_of(columns, state_->at(x).run(&Evaluator::jacobian, columns.items.size()));
}

std::vector<Model::Entry> Model::hessian(std::span<const double> x, std::span<const double> y,
                                         double objective_weight) const {
  require_size("y", ncon(), y.size());
  const Program& program = state_->program;
  Evaluation evaluation = state_->at(x);
  const Buffer<double> diagonal(evaluation.stream.device(), nvar());
  const Buffer<double> lower(evaluation.stream.device(), program.hessian_columns.items.size());
  evaluation.evaluator->hessian(evaluation.x, objective_weight, evaluation.stream.upload(y),
                                diagonal, lower);
  std::vector<Entry> entries = entries_of(program.hessian_columns, evaluation.download(lower));
  const std::vector<double> on_diagonal = evaluation.download(diagonal);
  for (Index k = 0; k < program.variables; ++k) {
    if (!program.hessian_diagonal_terms[k].empty()) entries.push_back({k, k, on_diagonal[k]});
  }
  return entries;
}

std::span<const double> Model::get(Field field) const {
  return describe_field(*state_->data, field).values;
}

std::span<const double> Model::get(Field field, const Handle& handle) const {
  const FieldInfo info = describe_field(*state_->data, field);
  return part_of(info.values, handle, info.kind, state_->data->identity.get());
}

void Model::set(Field field, const Handle& handle, std::span<const double> values) {
  const std::lock_guard lock(state_->mutex);
  const FieldInfo info = describe_field(writable(state_->data), field);
  const std::span<double> part =
      part_of(info.values, handle, info.kind, state_->data->identity.get());
  require_size(info.name, part.size(), values.size());
  const bool is_start = field == Field::kStart || field == Field::kMultiplierStart;
  require_numbers(values, !is_start, info.name, *handle.info());
  std::copy(values.begin(), values.end(), part.begin());
}

Solution Model::solve(const SolveOptions& options) const {
  return solve_interior_point(*state_->snapshot(), state_->program, options);
}

}  // namespace oarlock::optimize
