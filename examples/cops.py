"""Three problems of the COPS collection (Dolan, Moré and Munson, 2004).

Run it with the name of one: chain, steering or torsion.
"""

import math
import sys

import numpy as np

import oarlock.optimize as exa


def chain(n: int = 25_000, backend: str = "cpu") -> exa.Model:
    """A chain of length 4 hangs between the heights 1 and 3, with the least energy: 5.0685."""
    h, t = 1 / n, np.linspace(0, 1, n + 1)
    slopes, heights = 8 * (t - 0.25), 8 * t * (t / 2 - 0.25) + 1
    core = exa.Core(backend=backend)
    slope = core.add_var(n + 1, start=slopes)
    height = core.add_var(n + 1, start=heights)
    energy = core.add_var(n + 1, start=heights * slopes)
    length = core.add_var(n + 1, start=slopes)

    def stretch(i: int) -> exa.Node:
        return exa.sqrt(1 + slope[i] ** 2)

    core.add_obj(energy[n])
    core.add_con(height[i + 1] - height[i] - h / 2 * (slope[i] + slope[i + 1]) for i in range(n))
    core.add_con(
        length[i + 1] - length[i] - h / 2 * (stretch(i) + stretch(i + 1)) for i in range(n)
    )
    core.add_con(
        energy[i + 1]
        - energy[i]
        - h / 2 * (height[i] * stretch(i) + height[i + 1] * stretch(i + 1))
        for i in range(n)
    )
    for end in (height[0] - 1, height[n] - 3, energy[0], length[0], length[n] - 4):
        core.add_con(end)
    return exa.Model(core)


def steering(n: int = 20_000, backend: str = "cpu") -> exa.Model:
    """A particle steers its thrust to reach a height and a speed in the least time: 0.55457."""
    thrust, t = 100, np.linspace(0, 1, n + 1)
    core = exa.Core(backend=backend)
    angle = core.add_var(n + 1, lvar=-math.pi / 2, uvar=math.pi / 2)
    x, y, vx, vy = (core.add_var(n + 1, start=start) for start in (0, 5 * t, 45 * t, 0))
    duration = core.add_var(1, start=1.0, lvar=0.0)[0]
    half_step = duration / (2 * n)

    core.add_obj(duration)
    core.add_con(x[i + 1] - x[i] - half_step * (vx[i] + vx[i + 1]) for i in range(n))
    core.add_con(y[i + 1] - y[i] - half_step * (vy[i] + vy[i + 1]) for i in range(n))
    for speed, part in ((vx, exa.cos), (vy, exa.sin)):
        core.add_con(
            speed[i + 1] - speed[i] - half_step * thrust * (part(angle[i]) + part(angle[i + 1]))
            for i in range(n)
        )
    for end in (x[0], y[0], vx[0], vy[0], y[n] - 5, vx[n] - 45, vy[n]):
        core.add_con(end)
    return exa.Model(core)


def torsion(n: int = 320, backend: str = "cpu") -> exa.Model:
    """The stress potential in a twisted square bar that yields in part. Its energy is -0.4184."""
    h, twist = 1 / (n + 1), 5
    steps = np.minimum(np.arange(n + 2), np.arange(n + 2)[::-1])
    to_edge = h * np.minimum.outer(steps, steps)
    core = exa.Core(backend=backend)
    v = core.add_var(n + 2, n + 2, start=to_edge, lvar=-to_edge, uvar=to_edge)

    def energy(i: exa.Node, j: exa.Node) -> exa.Node:
        strain = (v[i + 1, j] - v[i, j]) ** 2 + (v[i, j + 1] - v[i, j]) ** 2
        return strain / 2 - twist * h**2 * v[i, j]

    core.add_obj(energy, over=exa.product(range(n + 1), range(n + 1)))
    return exa.Model(core)


if __name__ == "__main__":
    problems = {"chain": chain, "steering": steering, "torsion": torsion}
    if len(sys.argv) != 2 or sys.argv[1] not in problems:
        sys.exit(__doc__)
    print(problems[sys.argv[1]]().solve())
