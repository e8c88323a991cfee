// What oarlock-nl is asked to do, from ipopt.opt, the environment and the command line.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oarlock/optimize/solver/options.h"

namespace oarlock::nl_app {

struct Settings {
  std::filesystem::path problem;
  /// Empty if no answer is to be written.
  std::filesystem::path answer;
  optimize::SolveOptions solve;
  /// None for the process's device.
  std::optional<std::string> device;
  /// Whether to start from the file's dual values and its suffixes ipopt_zL_in and ipopt_zU_in.
  bool warm_start = false;
  /// A sentence for each option that is ignored.
  std::vector<std::string> warnings;
};

/// The command line overrides the environment, and that overrides the file of options.
/// Throws std::invalid_argument for a value that does not fit its option.
Settings read_settings(std::span<const std::string> arguments);

/// A line for each option.
std::string list_options();

}  // namespace oarlock::nl_app
