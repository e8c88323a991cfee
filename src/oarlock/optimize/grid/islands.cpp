#include "oarlock/optimize/grid/islands.h"

#include <numeric>

namespace oarlock::optimize::grid {

std::vector<std::size_t> island_anchors(const Case& grid, std::span<const double> statuses,
                                        const std::vector<bool>& is_held) {
  std::vector<std::size_t> leader(grid.buses.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto anchor_of = [&](std::size_t bus) {
    for (; leader[bus] != bus; bus = leader[bus]) leader[bus] = leader[leader[bus]];
    return bus;
  };
  for (std::size_t k = 0; k < grid.branches.size(); ++k) {
    if (statuses[k] == 0) continue;
    const std::size_t a = anchor_of(grid.branches[k].from);
    const std::size_t b = anchor_of(grid.branches[k].to);
    const bool a_leads = is_held[a] == is_held[b] ? a < b : is_held[a];
    leader[a_leads ? b : a] = a_leads ? a : b;
  }
  for (std::size_t bus = 0; bus < leader.size(); ++bus) leader[bus] = anchor_of(bus);
  return leader;
}

}  // namespace oarlock::optimize::grid
