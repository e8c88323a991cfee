// The solver's options by name, for Python and for oarlock-nl.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/optimize/solver/options.h"

namespace oarlock::optimize {

/// Returns false, and changes nothing, for an unknown name and for one of Ipopt's choices that has
/// no counterpart here. Throws TypeError for text of the wrong kind. Ranges are left to `validate`.
bool set_option(SolveOptions& options, std::string_view name, std::string_view text);

/// The name and the meaning of each option that `set_option` takes.
std::vector<std::pair<std::string_view, std::string_view>> option_meanings();

/// These read a value as Ipopt does, and throw TypeError with the option's name.
int whole_option(std::string_view name, std::string_view text);
bool yes_no_option(std::string_view name, std::string_view text);

}  // namespace oarlock::optimize
