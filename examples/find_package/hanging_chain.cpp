// A chain of rigid links hangs between two points so that its potential energy is least.
#include <oarlock/optimize/optimize.h>

#include <cmath>
#include <cstdio>
#include <vector>

namespace opt = oarlock::optimize;

int main() {
  constexpr int kLinks = 200;
  // The catenary y = cosh(x) − cosh(1) from x = −1 to 1 has this length.
  const double link = 2 * std::sinh(1.0) / kLinks;

  std::vector<double> across;
  std::vector<double> sagging;
  for (int joint = 0; joint <= kLinks; ++joint) {
    across.push_back(2.0 * joint / kLinks - 1);
    sagging.push_back((across.back() * across.back() - 1) / 2);
  }

  opt::Core core(oarlock::Device("cpu"));
  const opt::Block x = core.add_var(kLinks + 1, {.start = across, .name = "x"});
  const opt::Block y = core.add_var(kLinks + 1, {.start = sagging, .name = "y"});
  core.add_obj([&](const opt::Expr& i) { return link * (y[i] + y[i + 1]) / 2; },
               opt::Range(kLinks));
  core.add_con([&](const opt::Expr& i) { return hypot(x[i + 1] - x[i], y[i + 1] - y[i]) - link; },
               opt::Range(kLinks));
  for (const opt::Expr& end : {x[0] + 1, y[0], x[kLinks] - 1, y[kLinks]}) core.add_con(end);

  const opt::Solution solution = opt::Model(core).solve({.print_level = 0});
  std::printf("The chain sags by %.4f, and the catenary by %.4f\n", -solution[y][kLinks / 2],
              std::cosh(1.0) - 1);
  return solution.success() ? 0 : 1;
}
