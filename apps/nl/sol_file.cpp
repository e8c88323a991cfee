#include "sol_file.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <random>

#include "oarlock/optimize/formats/nl/builder.h"

namespace oarlock::nl_app {
namespace {

using optimize::Status;
using optimize::nl::Problem;

/// AMPL's ranges, with Ipopt's numbers within them.
int result_code(Status status) {
  switch (status) {
    case Status::kOptimal: return 0;
    case Status::kAcceptable: return 1;
    case Status::kInfeasible: return 200;
    case Status::kUnbounded: return 300;
    case Status::kIterationLimit: return 400;
    case Status::kTimeLimit: return 401;
    case Status::kSmallStep: return 500;
    case Status::kRestorationFailed: return 501;
    default: return 502;
  }
}

template <class Number>
void put(std::string& text, Number number, char after = '\n') {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  text += after;
}

/// AMPL takes a nonzero multiplier for a bound, so those of absent bounds are left out.
void put_suffix(std::string& text, std::string_view name, std::span<const double> multipliers,
                double sign) {
  const auto count = std::ssize(multipliers) - std::ranges::count(multipliers, 0.0);
  if (count == 0) return;
  text += concat("suffix 4 ", count, " ", name.size() + 1, " 0 0\n", name, "\n");
  for (std::size_t k = 0; k < multipliers.size(); ++k) {
    if (multipliers[k] == 0) continue;
    put(text, k, ' ');
    put(text, sign * multipliers[k]);
  }
}

void replace_file(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::path draft = path;
  draft += concat(".", std::random_device()(), ".part");
  std::ofstream file(draft, std::ios::binary);
  file << text;
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw std::filesystem::filesystem_error("cannot write", path, error);
}

}  // namespace

void write_sol(const std::filesystem::path& path, const Problem& problem,
               const optimize::Solution& solution, const std::string& message) {
  const Index rows = solution.y.empty() ? 0 : problem.rows.size();
  const Index variables = solution.x.empty() ? 0 : problem.variables.size();
  std::string text = message + "\n\n";
  if (!problem.options.empty()) {
    text += "Options\n";
    put(text, problem.options.size() + (has_bound_tolerance(problem) ? 2 : 0));
    for (const int option : problem.options) put(text, option);
    for (const Index count : {problem.rows.size(), rows, problem.variables.size(), variables}) {
      put(text, count);
    }
    if (has_bound_tolerance(problem)) put(text, problem.bound_tolerance);
  }
  const double sign = dual_sign(problem);
  for (Index row = 0; row < rows; ++row) put(text, sign * solution.y[row]);
  for (Index variable = 0; variable < variables; ++variable) put(text, solution.x[variable]);
  text += concat("objno 0 ", result_code(solution.status), "\n");
  put_suffix(text, "ipopt_zU_out", std::span(solution.z_upper).first(variables), sign);
  put_suffix(text, "ipopt_zL_out", std::span(solution.z_lower).first(variables), -sign);
  replace_file(path, text);
}

}  // namespace oarlock::nl_app
