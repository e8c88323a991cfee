#pragma once

#include <vector>

#include "oarlock/optimize/optimize.h"

namespace oarlock::optimize {

inline Core luksan_vlcek(int size, const Device& device = Device("cpu")) {
  Core core(device);
  std::vector<double> start(size, 1.0);
  for (int k = 0; k < size; k += 2) start[k] = -1.2;
  const Block x = core.add_var(size, {.start = start});
  const Expr a = x[Expr::element()];
  const Expr b = x[Expr::element() + 1];
  const Expr c = x[Expr::element() + 2];
  core.add_obj(100 * abs2(a * a - b) + abs2(a - 1), Range(size - 1));
  core.add_con(3 * pow(b, 3) + 4 * b + 2 * c + sin(b - c) * sin(b + c) - a * exp(a - b) - 8,
               Range(size - 2));
  return core;
}

}  // namespace oarlock::optimize
