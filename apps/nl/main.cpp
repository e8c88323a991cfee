// oarlock-nl: the solver that AMPL, Pyomo and JuMP call.
#include <cstdio>
#include <optional>

#include "oarlock/core/text.h"
#include "oarlock/device/selection.h"
#include "oarlock/optimize/formats/nl/builder.h"
#include "oarlock/optimize/formats/nl/files.h"
#include "settings.h"
#include "sol_file.h"
#include "user_scaling.h"

namespace oarlock::nl_app {
namespace {

using optimize::Model;
using optimize::Solution;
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

Solution warm_start_of(const Problem& problem, const Model& model) {
  const auto multipliers = [&](std::string_view suffix, double sign) {
    std::vector<double> values(model.nvar());
    const auto found = problem.variables.suffixes.find(suffix);
    if (found == problem.variables.suffixes.end()) return values;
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

Device device_of(const Settings& settings) {
  const Device device = settings.device ? Device(*settings.device) : default_device();
  // The optimizer takes the CPU for auto, so it need not look for GPUs.
  return device.is_automatic() ? Device("cpu") : device;
}

/// It may leave the problem in scaled variables.
Solution solve(Problem& problem, const Settings& settings) {
  optimize::SolveOptions options = settings.solve;
  if (options.obj_scaling_factor < 0) {
    // The signs of the dual values follow the sense that is solved for.
    options.obj_scaling_factor = -options.obj_scaling_factor;
    problem.minimize = !problem.minimize;
  }
  std::optional<UserScaling> scaling;
  if (options.nlp_scaling_method == "user-scaling") scaling.emplace(problem, options);
  const Model model = build(problem, device_of(settings)).model;
  std::optional<Solution> start;
  if (settings.warm_start) options.warm_start = &start.emplace(warm_start_of(problem, model));
  Solution solution = model.solve(options);
  if (scaling) scaling->unscale(solution);
  return solution;
}

/// Pyomo and JuMP hide the log, so this names the worst fault too.
std::string message_of(const Solution& solution) {
  std::string fault = solution.objective_fault;
  if (fault.empty() && !solution.faulty_rows.empty()) fault = solution.faulty_rows[0].description;
  return concat(describe(solution.status),
                fault.empty() ? "" : " At the last iterate, " + fault + ".");
}

int run(std::span<const std::string> arguments) {
  const Settings settings = read_settings(arguments);
  for (const std::string& warning : settings.warnings) {
    std::fprintf(stderr, "oarlock-nl: warning: %s\n", warning.c_str());
  }
  Problem problem = optimize::nl::read_problem(settings.problem);

  std::string message = describe_crossed_bounds(problem);
  Solution solution;
  if (message.empty()) {
    solution = solve(problem, settings);
    message = message_of(solution);
  } else {
    solution.status = optimize::Status::kInfeasible;
    message = concat("Infeasible, by ", message, ".");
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
    std::fprintf(stderr, "oarlock-nl: error: %s: %s\n", error.path1().string().c_str(),
                 error.code().message().c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oarlock-nl: error: %s\n", error.what());
  }
  return oarlock::nl_app::kBadInput;
}
