#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/optimize/formats/matlab_scanner.h"

namespace oarlock::optimize {

using MatlabVariables = std::map<std::string, MatlabMatrix, std::less<>>;

/// Works out the arithmetic with which a case file converts its tables.
///
/// It knows a fixed list of mathematical functions and has no loops, and its work is bounded by the
/// length of the text. What it accepts means the same as in MATLAB. All else is a FormatError.
class MatlabArithmetic {
 public:
  explicit MatlabArithmetic(MatlabScanner& scanner);

  /// Reads an expression. `what` names it in messages.
  MatlabMatrix value(std::string_view what);
  /// Reads `rows, columns) = value`, and changes those entries of a variable.
  void assign_entries(std::string_view name);

  MatlabVariables variables;

 private:
  struct Operator;
  struct Entries {
    std::vector<std::size_t> rows;
    std::vector<std::size_t> columns;
  };

  MatlabMatrix expression(int least_precedence);
  const Operator* take_operator(int least_precedence);
  MatlabMatrix operand();
  MatlabMatrix enclosed();
  MatlabMatrix named(std::string_view name);
  MatlabMatrix call(std::string_view name);
  std::vector<double> bracketed_entry(const std::string& shown);
  Entries subscripts(const MatlabMatrix& matrix);
  std::vector<std::size_t> subscript(std::size_t extent);

  MatlabMatrix combine(const Operator& op, const MatlabMatrix& a, const MatlabMatrix& b);
  MatlabMatrix range(const MatlabMatrix& first, const MatlabMatrix& last);
  MatlabMatrix transformed(const MatlabMatrix& matrix, double (*function)(double), bool is_logical);
  MatlabMatrix allocate(std::size_t rows, std::size_t columns);
  void spend(double numbers);
  void require_rectangular(const MatlabMatrix& matrix) const;
  double real(double result) const;
  [[noreturn]] void refuse(std::string_view reason) const;

  /// What surrounds the expression at hand.
  struct Surroundings {
    int depth = 0;
    bool blank_ends_it = false;
    std::optional<std::size_t> extent{};  ///< what `end` stands for
    std::string entry{};                  ///< of a table, for messages
  };

  MatlabScanner& scanner_;
  std::string_view what_;
  Surroundings around_;
  double numbers_left_;
};

}  // namespace oarlock::optimize
