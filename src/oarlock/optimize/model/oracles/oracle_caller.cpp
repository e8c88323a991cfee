#include "oarlock/optimize/model/oracles/oracle_caller.h"

#include <cmath>

namespace oarlock::optimize {

double difference_step(double x) {
  constexpr double kCubeRootOfEpsilon = 6e-6;
  return kCubeRootOfEpsilon * std::max(1.0, std::abs(x));
}

OracleCaller::OracleCaller(const PlacedOracle& placed)
    : placed_(placed), oracle_(*placed.oracle), inputs_(placed.inputs()) {}

OracleCaller::In OracleCaller::gather(In variables) {
  for (Index k = 0; k < placed_.inputs(); ++k) inputs_[k] = variables[placed_.variables[k]];
  return inputs_;
}

void OracleCaller::value(In x, Out values) const {
  std::ranges::fill(values, 0);
  oracle_.value(values, x);
}

/// Calls `multiply(entries)` for each probe, with `seed_` set and `product_` zero.
template <class Multiply>
void OracleCaller::probe(const Probes& probes, Index seed_size, Index product_size,
                         const Multiply& multiply) {
  for (Index k = 0; k < probes.seeds.size(); ++k) {
    if (probes.entries[k].empty()) continue;
    seed_.assign(seed_size, 0);
    product_.assign(product_size, 0);
    for (const Index place : probes.seeds[k]) seed_[place] = 1;
    multiply(probes.entries[k]);
  }
}

void OracleCaller::jacobian(In x, Out entries) {
  using enum PlacedOracle::JacobianSource;
  const Oracle::Positions& pattern = placed_.jacobian;
  const auto forward = [&](std::span<const Index> found) {
    oracle_.jvp(product_, x, seed_);
    for (const Index k : found) entries[k] = product_[pattern[k].row];
  };
  const auto reverse = [&](std::span<const Index> found) {
    oracle_.vjp(product_, x, seed_);
    for (const Index k : found) entries[k] = product_[pattern[k].column];
  };
  const Probes& probes = placed_.jacobian_probes;
  switch (placed_.jacobian_source) {
    case kForward: return probe(probes, placed_.inputs(), placed_.outputs(), forward);
    case kReverse: return probe(probes, placed_.outputs(), placed_.inputs(), reverse);
    case kDifferences: return differences(x, entries);
    case kEntries: break;
  }
  std::ranges::fill(entries, 0);
  oracle_.jacobian(entries, x);
}

void OracleCaller::differences(In x, Out entries) {
  const Probes& probes = placed_.jacobian_probes;
  product_.resize(placed_.outputs());
  behind_.resize(placed_.outputs());
  for (Index k = 0; k < probes.seeds.size(); ++k) {
    const auto value_beside = [&](double side, Out values) {
      seed_.assign(x.begin(), x.end());
      for (const Index input : probes.seeds[k]) seed_[input] += side * difference_step(x[input]);
      value(seed_, values);
    };
    value_beside(1, product_);
    value_beside(-1, behind_);
    for (const Index entry : probes.entries[k]) {
      const auto [row, column] = placed_.jacobian[entry];
      entries[entry] = (product_[row] - behind_[row]) / (2 * difference_step(x[column]));
    }
  }
}

void OracleCaller::hessian(In x, In y, Out entries) {
  if (placed_.hessian_source == PlacedOracle::HessianSource::kEntries) {
    std::ranges::fill(entries, 0);
    return oracle_.hessian(entries, x, y);
  }
  const auto multiply = [&](std::span<const Index> found) {
    oracle_.hvp(product_, x, y, seed_);
    for (const Index k : found) entries[k] = product_[placed_.hessian[k].row];
  };
  probe(placed_.hessian_probes, placed_.inputs(), placed_.inputs(), multiply);
}

}  // namespace oarlock::optimize
