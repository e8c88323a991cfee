#include "settings.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "oarlock/core/text.h"
#include "oarlock/core/threads.h"
#include "oarlock/optimize/formats/nl/files.h"
#include "oarlock/optimize/formats/text_file.h"
#include "oarlock/optimize/solver/option_table.h"

namespace oarlock::nl_app {
namespace {

/// AMPL and Pyomo name the variable after the program, and a shell cannot spell that.
constexpr std::array kVariables = {"ipopt_options", "oarlock_options", "oarlock_nl_options",
                                   "oarlock-nl_options"};

struct Assignment {
  std::string name;
  std::string value;
  std::string place;
};

void warn_of(Settings& settings, const Assignment& given) {
  const std::string warning = concat("the option ", given.name, "=", given.value, " is ignored");
  if (std::ranges::count(settings.warnings, warning) == 0) settings.warnings.push_back(warning);
}

void ask_for_answer(Settings& settings) {
  settings.answer = optimize::nl::stub_of(settings.problem) += ".sol";
}

void set_answer(Settings& settings, const Assignment& given) {
  if (optimize::whole_option(given.name, given.value) % 2 != 0) ask_for_answer(settings);
}

void set_warm(Settings& settings, const Assignment& given) {
  settings.warm_start = optimize::yes_no_option(given.name, given.value);
}

void set_threads(Settings& /*settings*/, const Assignment& given) {
  set_num_threads(optimize::whole_option(given.name, given.value));
}

void set_most_iterations(Settings& settings, const Assignment& given) {
  settings.solve.max_iter = optimize::whole_option(given.name, given.value);
}

void set_print_level(Settings& settings, const Assignment& given) {
  settings.solve.print_level = optimize::whole_option(given.name, given.value);
}

void set_device(Settings& settings, const Assignment& given) { settings.device = given.value; }
void pass_over(Settings& /*settings*/, const Assignment& /*given*/) {}

struct Option {
  std::string_view name;
  void (*set)(Settings&, const Assignment&);
  const char* meaning;
};

/// Besides the solver's.
constexpr std::array kOptions = std::to_array<Option>({
    {"device", set_device, "cpu, serial, or a GPU such as cuda (OARLOCK_DEVICE, or else cpu)"},
    {"maxit", set_most_iterations, "the same as max_iter"},
    {"option_file_name", pass_over, "the file of options (ipopt.opt)"},
    {"outlev", set_print_level, "the same as print_level"},
    {"sb", pass_over, "accepted, with no effect"},
    {"threads", set_threads, "CPU threads (all)"},
    {"wantsol", set_answer, "1 writes STUB.sol without -AMPL (0)"},
    {"warm_start_init_point", set_warm, "yes also starts from ipopt_zL_in and ipopt_zU_in (no)"},
});

void assign(Settings& settings, const Assignment& given) try {
  const auto* const option = std::ranges::find(kOptions, given.name, &Option::name);
  if (option != kOptions.end()) {
    option->set(settings, given);
  } else if (!optimize::set_option(settings.solve, given.name, given.value)) {
    warn_of(settings, given);
  }
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(concat(given.place, ": ", error.what()));
}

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
  if (writes_answer) ask_for_answer(settings);

  std::vector<Assignment> given;
  for (const char* const name : kVariables) pair_up(words_of(environment(name)), name, given);
  pair_up(words, "the command line", given);
  std::vector<Assignment> all = read_option_file(given);
  all.insert(all.end(), given.begin(), given.end());
  for (const Assignment& assignment : all) assign(settings, assignment);
  settings.solve.validate();
  std::error_code absent;
  if (std::filesystem::equivalent(settings.solve.output_file, settings.problem, absent)) {
    throw std::invalid_argument("output_file would replace the input");
  }
  return settings;
}

std::string list_options() {
  auto meanings = optimize::option_meanings();
  for (const Option& option : kOptions) meanings.emplace_back(option.name, option.meaning);
  std::sort(meanings.begin(), meanings.end());
  std::string lines;
  for (const auto& [name, meaning] : meanings) {
    lines += formatted("%-29s%s\n", std::string(name).c_str(), std::string(meaning).c_str());
  }
  return lines;
}

}  // namespace oarlock::nl_app
