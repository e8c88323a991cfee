// oarlock-nl: the solver that AMPL, Pyomo and JuMP call.
#include <cstdio>
#include <optional>

#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/parser.h"
#include "oarlock/optimize/formats/text_file.h"
#include "settings.h"
#include "sol_file.h"

namespace oarlock::nl_app {
namespace {

using optimize::Model;
using optimize::Solution;
using optimize::nl::Items;
using optimize::nl::Problem;

constexpr int kSolved = 0;
constexpr int kNotSolved = 1;
constexpr int kBadInput = 2;

constexpr const char* kName = "oarlock-nl " OARLOCK_VERSION;
constexpr const char* kUsage = R"(usage: oarlock-nl STUB [-AMPL] [OPTION=VALUE...]

Solves the nonlinear program in STUB.nl. With -AMPL, it writes the answer to STUB.sol.
Options also come from the file ipopt.opt and the variable oarlock_options.

  -=  list the options
  -v  print the version

The exit status is 0 if solved or if an answer was written, 1 if not solved, and 2 for bad input.
)";

/// Empty if every pair of bounds leaves some value.
std::string describe_crossed(const Items& items, const char* what) {
  for (Index k = 0; k < items.size(); ++k) {
    if (items.lower[k] <= items.upper[k]) continue;
    return concat("Infeasible: the bounds of ", what, " ", k, " cross, at ", items.lower[k],
                  " and ", items.upper[k], ".");
  }
  return "";
}

Solution warm_start_of(const Problem& problem, const Model& model) {
  const auto multipliers = [&](std::string_view suffix, double sign) {
    std::vector<double> values(model.nvar());
    const auto found = problem.variable_suffixes.find(suffix);
    if (found == problem.variable_suffixes.end()) return values;
    for (const auto& [variable, value] : found->second) values[variable] = sign * value;
    return values;
  };
  const std::span<const double> x = model.get(Model::Field::kStart);
  const std::span<const double> y = model.get(Model::Field::kMultiplierStart);
  Solution start;
  start.x.assign(x.begin(), x.end());
  start.y.assign(y.begin(), y.end());
  start.z_lower = multipliers("ipopt_zL_in", -dual_sign(problem));
  start.z_upper = multipliers("ipopt_zU_in", dual_sign(problem));
  return start;
}

Solution solve(const Problem& problem, const Settings& settings) {
  // The optimizer takes the CPU for auto, so it need not look for GPUs.
  const Device device(lower_case(settings.device) == "auto" ? "cpu" : settings.device);
  const Model model = build(problem, device).model;
  optimize::SolveOptions options = settings.solve;
  std::optional<Solution> start;
  if (settings.warm_start) options.warm_start = &start.emplace(warm_start_of(problem, model));
  return model.solve(options);
}

int run(std::span<const std::string> arguments) {
  const Settings settings = read_settings(arguments);
  for (const std::string& warning : settings.warnings) {
    std::fprintf(stderr, "oarlock-nl: warning: %s\n", warning.c_str());
  }
  const Problem problem =
      optimize::nl::parse(optimize::read_text_file(settings.problem), settings.problem.string());

  std::string message = describe_crossed(problem.variables, "variable");
  if (message.empty()) message = describe_crossed(problem.rows, "constraint");
  Solution solution;
  if (message.empty()) {
    solution = solve(problem, settings);
    message = describe(solution.status);
  } else {
    solution.status = optimize::Status::kInfeasible;
    std::puts(message.c_str());
  }
  if (settings.answer.empty()) return solution.success() ? kSolved : kNotSolved;
  write_sol(settings.answer, problem, solution, concat(kName, ": ", message));
  return kSolved;
}

int answer(const std::vector<std::string>& arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "-v" || first == "--version") {
    std::puts(kName);
  } else if (first == "-=") {
    std::fputs(list_options().c_str(), stdout);
  } else if (first == "-?" || first == "-h" || first == "--help") {
    std::fputs(kUsage, stdout);
  } else if (arguments.empty()) {
    std::fputs(kUsage, stderr);
    return kBadInput;
  } else {
    return run(arguments);
  }
  return kSolved;
}

}  // namespace
}  // namespace oarlock::nl_app

int main(int count, char** arguments) {
  try {
    return oarlock::nl_app::answer({arguments + 1, arguments + count});
  } catch (const std::filesystem::filesystem_error& error) {
    std::fprintf(stderr, "oarlock-nl: %s: %s\n", error.path1().string().c_str(),
                 error.code().message().c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oarlock-nl: %s\n", error.what());
  }
  return oarlock::nl_app::kBadInput;
}
