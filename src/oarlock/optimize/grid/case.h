// A power grid, in the units of a MATPOWER case: MW, MVAr, degrees, and per-unit impedances.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace oarlock::optimize::grid {

struct Bus {
  std::int64_t id = 0;
  bool in_service = true;
  bool is_reference = false;
  double pd = 0;
  double qd = 0;
  double gs = 0;
  double bs = 0;
  double vmin = 0.9;
  double vmax = 1.1;
};

/// The cost of an hour's output: piecewise linear if it has points, else a polynomial in MW.
struct Cost {
  struct Point {
    double mw;
    double cost;
  };

  /// Points must be at least two, ascending in MW, and convex.
  void validate() const;

  std::vector<double> coefficients{};  ///< the constant first
  std::vector<Point> points{};         ///< the first and last pieces extend without end
};

struct Generator {
  std::size_t bus = 0;  ///< a place in `Case::buses`
  bool in_service = true;
  double pmin = 0;
  double pmax = 0;
  double qmin = 0;
  double qmax = 0;
  Cost cost{};
};

/// A π model, with an ideal transformer at its from end.
struct Branch {
  std::size_t from = 0;  ///< a place in `Case::buses`
  std::size_t to = 0;
  bool in_service = true;
  double r = 0;
  double x = 0;
  double b = 0;
  double rating = std::numeric_limits<double>::infinity();  ///< MVA
  double tap = 1;
  double shift = 0;
  double angle_min = -std::numeric_limits<double>::infinity();
  double angle_max = std::numeric_limits<double>::infinity();
};

struct Case {
  /// No number of a file but a limit may be larger, and no divisor smaller than its inverse.
  static constexpr double kLargestNumber = 1e30;

  /// Whether it is in service, with its buses.
  bool is_live(const Generator& generator) const;
  bool is_live(const Branch& branch) const;
  bool has_usable_base() const;

  /// These throw std::invalid_argument for what no problem can be made of. Limits and impedances
  /// of equipment that is not live are not checked.
  void validate() const;
  void validate(const Bus& bus) const;
  void validate(const Generator& generator) const;
  void validate(const Branch& branch) const;

  double base_mva = 100;
  std::vector<Bus> buses;
  std::vector<Generator> generators;
  std::vector<Branch> branches;
};

}  // namespace oarlock::optimize::grid
