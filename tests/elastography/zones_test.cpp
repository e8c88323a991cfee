#include "oarlock/elastography/mesh/zones.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "oarlock/elastography/mesh/region.h"

namespace oarlock::elastography {
namespace {

TEST(ZoneLayout, EachSweepCoversABoxOfAnyShapeFromOtherPlaces) {
  std::mt19937 random(3);
  std::uniform_int_distribution<Index> side(3, 45);
  std::uniform_real_distribution<double> voxel(1e-3, 4e-3);
  for (int trial = 0; trial < 20; ++trial) {
    const Domain domain({{side(random) + 30, side(random) + 2, side(random) + 2},
                         {2e-3, voxel(random), voxel(random)}},
                        {});
    const ZoneLayout layout(domain, {24e-3, 24e-3, 24e-3}, {6e-3, 6e-3, 6e-3});
    std::set<std::vector<Point>> layouts;
    for (int sweep = 0; sweep < 6; ++sweep) {
      Array<std::uint8_t> covered(domain.box().size(), 0);
      Region region(layout.box());
      for (const Point& corner : layout.corners(sweep)) {
        region.place(element_flags(domain, layout.box(), corner));
        layout.box().for_each([&](const Point& at, Index node) {
          covered[domain.box().index(corner + at)] |= region.role(node) != NodeRole::kOutside;
        });
      }
      EXPECT_EQ(std::ranges::min(covered), 1) << trial;
      layouts.insert(layout.corners(sweep));
    }
    EXPECT_GE(layouts.size(), 3) << trial;
  }
}

}  // namespace
}  // namespace oarlock::elastography
