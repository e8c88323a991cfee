#include "settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "oarlock/core/text.h"
#include "oarlock/core/threads.h"
#include "oarlock/optimize/formats/text_file.h"

namespace oarlock::nl_app {
namespace {

using optimize::SolveOptions;

/// AMPL and Pyomo name the variable after the program, and a shell cannot spell that.
constexpr std::array kVariables = {"ipopt_options", "oarlock_options", "oarlock_nl_options",
                                   "oarlock-nl_options"};

struct Assignment {
  std::string name;
  std::string value;
  std::string place;

  [[noreturn]] void refuse(const char* expected) const {
    throw std::invalid_argument(
        concat(place, ": ", name, " must be ", expected, ", not '", value, "'"));
  }

  double number() const {
    std::string digits = value.starts_with('+') ? value.substr(1) : value;
    std::ranges::replace_if(
        digits, [](char letter) { return letter == 'd' || letter == 'D'; }, 'e');  // As in Fortran.
    double result = 0;
    const char* const last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, result);
    if (error != std::errc() || end != last) refuse("a number");
    return result;
  }

  int whole() const {
    constexpr double kLargest = std::numeric_limits<int>::max();
    const double result = number();
    if (result != std::floor(result)) refuse("a whole number");
    return static_cast<int>(std::clamp(result, -kLargest, kLargest));
  }

  bool yes() const {
    const std::string word = lower_case(value);
    if (word != "yes" && word != "no") refuse("yes or no");
    return word == "yes";
  }
};

template <double SolveOptions::*kMember>
void set_number(Settings& settings, const Assignment& given) {
  settings.solve.*kMember = given.number();
}

template <int SolveOptions::*kMember>
void set_whole(Settings& settings, const Assignment& given) {
  settings.solve.*kMember = given.whole();
}

void warn_of(Settings& settings, const Assignment& given) {
  const std::string warning = concat("the option ", given.name, "=", given.value, " is ignored");
  if (std::ranges::count(settings.warnings, warning) == 0) settings.warnings.push_back(warning);
}

void set_linear_solver(Settings& settings, const Assignment& given) {
  const std::string name = lower_case(given.value);
  if (name != "auto" && name != "ldl" && name != "cudss" && name != "host") {
    return warn_of(settings, given);
  }
  settings.solve.linear_solver = name;
}

void set_strategy(Settings& settings, const Assignment& given) {
  settings.solve.mu_strategy = lower_case(given.value);
}

void set_answer(Settings& settings, const Assignment& given) {
  if (given.whole() % 2 == 0) return;
  settings.answer = std::filesystem::path(settings.problem).replace_extension(".sol");
}

void set_device(Settings& settings, const Assignment& given) { settings.device = given.value; }
void set_warm(Settings& settings, const Assignment& given) { settings.warm_start = given.yes(); }
void set_threads(Settings& /*settings*/, const Assignment& given) {
  set_num_threads(given.whole());
}
void pass_over(Settings& /*settings*/, const Assignment& /*given*/) {}

struct Option {
  std::string_view name;
  void (*set)(Settings&, const Assignment&);
  const char* meaning;
};

constexpr std::array kOptions = std::to_array<Option>({
    {"acceptable_iter", set_whole<&SolveOptions::acceptable_iter>,
     "iterations under acceptable_tol that end the solve (15)"},
    {"acceptable_tol", set_number<&SolveOptions::acceptable_tol>, "the looser tolerance (1e-6)"},
    {"compl_inf_tol", set_number<&SolveOptions::compl_inf_tol>,
     "the largest unscaled complementarity (1e-4)"},
    {"constr_viol_tol", set_number<&SolveOptions::constr_viol_tol>,
     "the largest unscaled violation, relative to a bound above 1 (1e-6)"},
    {"device", set_device, "auto, cpu, serial, or a GPU such as cuda or opencl:1 (auto)"},
    {"dual_inf_tol", set_number<&SolveOptions::dual_inf_tol>,
     "the largest unscaled dual infeasibility (1)"},
    {"linear_solver", set_linear_solver, "on a GPU: auto, ldl, cudss or host (auto)"},
    {"max_cpu_time", set_number<&SolveOptions::max_wall_time>, "the same as max_wall_time"},
    {"max_iter", set_whole<&SolveOptions::max_iter>, "the most iterations (3000)"},
    {"max_wall_time", set_number<&SolveOptions::max_wall_time>, "the most seconds (no limit)"},
    {"maxit", set_whole<&SolveOptions::max_iter>, "the same as max_iter"},
    {"mu_init", set_number<&SolveOptions::mu_init>, "the first barrier parameter (0.1)"},
    {"mu_strategy", set_strategy, "monotone or adaptive (monotone)"},
    {"option_file_name", pass_over, "the file of options (ipopt.opt)"},
    {"outlev", set_whole<&SolveOptions::print_level>, "the same as print_level"},
    {"print_level", set_whole<&SolveOptions::print_level>,
     "0 is silent, 1 to 4 print the summary, 5 each iteration (5)"},
    {"sb", pass_over, "accepted, with no effect"},
    {"threads", set_threads, "CPU threads (all)"},
    {"tol", set_number<&SolveOptions::tol>, "the bound on the scaled optimality error (1e-8)"},
    {"wantsol", set_answer, "1 writes STUB.sol without -AMPL (0)"},
    {"warm_start_init_point", set_warm, "yes also starts from ipopt_zL_in and ipopt_zU_in (no)"},
});

/// Splits at blanks and at `=`. Quotes keep a word whole.
std::vector<std::string> words_of(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n=";
  std::vector<std::string> words;
  for (std::size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) < text.size();) {
    const bool is_quoted = text[at] == '"' || text[at] == '\'';
    const std::size_t end = std::min(
        is_quoted ? text.find(text[at], at + 1) : text.find_first_of(kSeparators, at), text.size());
    const std::size_t first = is_quoted ? at + 1 : at;
    words.emplace_back(text.substr(first, end - first));
    at = end + 1;
  }
  return words;
}

void pair_up(const std::vector<std::string>& words, const std::string& place,
             std::vector<Assignment>& assignments) {
  if (words.size() % 2 != 0) {
    throw std::invalid_argument(concat(place, ": expected a value after '", words.back(), "'"));
  }
  for (std::size_t k = 0; k < words.size(); k += 2) {
    assignments.push_back({lower_case(words[k]), words[k + 1], place});
  }
}

std::vector<Assignment> read_option_file(const std::vector<Assignment>& others) {
  std::string name = std::filesystem::exists("ipopt.opt") ? "ipopt.opt" : "";
  for (const Assignment& given : others) {
    if (given.name == "option_file_name") name = given.value;
  }
  std::vector<Assignment> assignments;
  const std::string text = name.empty() ? "" : optimize::read_text_file(name);
  for (std::size_t at = 0, number = 1; at < text.size(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    const std::string_view line = std::string_view(text).substr(at, end - at);
    pair_up(words_of(line.substr(0, line.find('#'))), concat(name, ":", number), assignments);
    at = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return assignments;
}

}  // namespace

Settings read_settings(std::span<const std::string> arguments) {
  Settings settings;
  bool writes_answer = false;
  std::vector<std::string> words;
  for (const std::string& argument : arguments) {
    if (argument == "-AMPL" || argument == "-s") {
      writes_answer = true;
    } else if (settings.problem.empty()) {
      if (argument.starts_with('-')) throw std::invalid_argument("unknown flag " + argument);
      const bool is_whole = argument.ends_with(".nl") || argument.ends_with(".nl.gz");
      settings.problem = is_whole ? argument : argument + ".nl";
    } else if (const std::size_t sign = argument.find('='); sign == std::string::npos) {
      words.push_back(argument);
    } else {
      words.push_back(argument.substr(0, sign));
      words.push_back(argument.substr(sign + 1));
    }
  }
  if (settings.problem.empty()) throw std::invalid_argument("name a .nl file");
  if (writes_answer) set_answer(settings, {"wantsol", "1", "the command line"});

  std::vector<Assignment> given;
  for (const char* const name : kVariables) pair_up(words_of(environment(name)), name, given);
  pair_up(words, "the command line", given);
  std::vector<Assignment> all = read_option_file(given);
  all.insert(all.end(), given.begin(), given.end());
  for (const Assignment& assignment : all) {
    const auto* const option = std::ranges::find(kOptions, assignment.name, &Option::name);
    (option == kOptions.end() ? warn_of : option->set)(settings, assignment);
  }
  settings.solve.validate();
  return settings;
}

std::string list_options() {
  std::string lines;
  for (const Option& option : kOptions) {
    lines += formatted("%-23s%s\n", std::string(option.name).c_str(), option.meaning);
  }
  return lines;
}

}  // namespace oarlock::nl_app
