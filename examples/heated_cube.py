"""Steers the temperature of a cube towards a target, by a bounded source of heat.

The state y obeys -Δy + y³ = u, is 0 on the faces, and must stay under a ceiling.
"""

import numpy as np

import oarlock.optimize as exa


def build(n: int = 38, backend: str = "cpu") -> exa.Model:
    """The grid has n³ inner points."""
    h = 1 / (n + 1)
    core = exa.Core(backend=backend)
    inner = range(1, n + 1)
    points = exa.product(inner, inner, inner)
    floor, ceiling = (np.pad(np.full((n, n, n), bound), 1) for bound in (-np.inf, 0.8))
    y = core.add_var(n + 2, n + 2, n + 2, lvar=floor, uvar=ceiling)
    u = core.add_var(inner, inner, inner, lvar=0.0, uvar=25.0)

    def cost(i: exa.Node, j: exa.Node, k: exa.Node) -> exa.Node:
        target = exa.sinpi(h * i) * exa.sinpi(h * j) * exa.sinpi(h * k)
        return h**3 * ((y[i, j, k] - target) ** 2 + 1e-4 * u[i, j, k] ** 2)

    def balance(i: exa.Node, j: exa.Node, k: exa.Node) -> exa.Node:
        around = y[i - 1, j, k] + y[i + 1, j, k] + y[i, j - 1, k] + y[i, j + 1, k]
        around += y[i, j, k - 1] + y[i, j, k + 1]
        return 6 * y[i, j, k] - around + h**2 * (y[i, j, k] ** 3 - u[i, j, k])

    core.add_obj(cost, over=points)
    core.add_con(balance, over=points)
    return exa.Model(core)


if __name__ == "__main__":
    print(build().solve())
