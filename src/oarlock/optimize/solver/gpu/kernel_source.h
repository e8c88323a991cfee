// The interior-point method's passes in the kernel dialect. Each does what the function of its name
// in ../cpu does, where the comments are.
//
// A list of Bound is given twice, as `bound_values` and `bound_words`, and a list of EntryBounds as
// the integers `entry_bounds`.
#pragma once

#include <string>

namespace oarlock::optimize {

std::string interior_point_source();

}  // namespace oarlock::optimize
