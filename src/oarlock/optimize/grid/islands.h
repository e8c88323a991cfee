#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "oarlock/optimize/grid/case.h"

namespace oarlock::optimize::grid {

/// For each bus, the one that fixes the angles of its island: the first that `is_held`, or else the
/// island's first. Only branches whose status is not 0 join buses.
std::vector<std::size_t> island_anchors(const Case& grid, std::span<const double> statuses,
                                        const std::vector<bool>& is_held);

}  // namespace oarlock::optimize::grid
