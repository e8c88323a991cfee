// The metrics by their definitions in double precision, and data to try them on.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "oarlock/vectors/distances.h"

namespace oarlock::vectors {

inline constexpr std::array kMetrics = {
    Metric::kL2, Metric::kCosine,  Metric::kInnerProduct, Metric::kNegatedInnerProduct,
    Metric::kL1, Metric::kHamming, Metric::kJaccard};

struct Table {
  std::size_t dimension;
  std::vector<float> values;

  std::size_t size() const { return values.size() / dimension; }
  std::span<const float> operator[](std::size_t row) const {
    return std::span(values).subspan(row * dimension, dimension);
  }
  Rows rows() const { return Rows::dense(values, dimension); }
};

/// A third of the numbers are 0 and a third are 1, so that the counting metrics have work to do.
inline Table random_table(std::size_t rows, std::size_t dimension, unsigned seed) {
  std::mt19937 random(seed);
  Table table{dimension, std::vector<float>(rows * dimension)};
  for (float& value : table.values) {
    const unsigned kind = random() % 3;
    value = kind == 2 ? std::normal_distribution<float>()(random) : static_cast<float>(kind);
  }
  return table;
}

struct Expected {
  double value;
  double tolerance;
};

inline Expected expected(Metric metric, std::span<const float> a, std::span<const float> b) {
  const auto sum = [&](auto term) {
    long double total = 0;
    for (std::size_t k = 0; k < a.size(); ++k) total += term(double{a[k]}, double{b[k]});
    return static_cast<double>(total);
  };
  const auto relative = [](double value) { return Expected{value, 5e-6 * value + 1e-37}; };
  const double length_a = std::sqrt(sum([](double x, double) { return x * x; }));
  const double length_b = std::sqrt(sum([](double, double y) { return y * y; }));
  const double product = sum([](double x, double y) { return x * y; });
  switch (metric) {
    case Metric::kL2:
      return relative(std::sqrt(sum([](double x, double y) { return (x - y) * (x - y); })));
    case Metric::kL1: return relative(sum([](double x, double y) { return std::abs(x - y); }));
    case Metric::kHamming: return {sum([](double x, double y) { return x != y; }), 0};
    case Metric::kInnerProduct: return {product, 2e-6 * length_a * length_b + 1e-37};
    case Metric::kNegatedInnerProduct: return {-product, 2e-6 * length_a * length_b + 1e-37};
    case Metric::kJaccard: {
      const double either = sum([](double x, double y) { return x > 0 || y > 0; });
      const double both = sum([](double x, double y) { return x > 0 && y > 0 && x == y; });
      return relative(either == 0 ? 0 : 1 - both / either);
    }
    default: break;
  }
  if (length_a == 0 || length_b == 0) return {1, 0};
  const double apart =
      sum([&](double x, double y) { return std::pow(x / length_a - y / length_b, 2); }) / 2;
  // Small angles keep their digits, down to the rounding of a float's direction.
  return {apart, std::min(2e-6, 3e-5 * apart + 3e-8 * std::sqrt(apart) + 1e-14)};
}

inline testing::AssertionResult matches(std::span<const float> found, Metric metric,
                                        const Table& queries, const Table& vectors) {
  for (std::size_t k = 0; k < queries.size() * vectors.size(); ++k) {
    const Expected wanted =
        expected(metric, queries[k / vectors.size()], vectors[k % vectors.size()]);
    const bool overflows = std::isinf(found[k]) && found[k] == static_cast<float>(wanted.value);
    if (overflows || std::abs(found[k] - wanted.value) <= wanted.tolerance) continue;
    return testing::AssertionFailure()
           << "metric " << static_cast<int>(metric) << ", dimension " << queries.dimension
           << ", query " << k / vectors.size() << ", vector " << k % vectors.size() << ": "
           << found[k] << " for " << wanted.value;
  }
  return testing::AssertionSuccess();
}

/// The same vectors as compressed rows.
struct SparseTable {
  explicit SparseTable(const Table& table) : dimension(table.dimension) {
    for (std::size_t k = 0; k < table.values.size(); ++k) {
      if (table.values[k] != 0) {
        indices.push_back(k % dimension);
        values.push_back(table.values[k]);
      }
      if ((k + 1) % dimension == 0) starts.push_back(std::ssize(values));
    }
  }

  Rows rows() const { return Rows::sparse(starts, indices, values, dimension); }

  std::size_t dimension;
  std::vector<std::int64_t> starts = {0};
  std::vector<std::uint32_t> indices;
  std::vector<float> values;
};

}  // namespace oarlock::vectors
