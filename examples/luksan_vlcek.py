"""The Lukšan–Vlček problem: a chained Rosenbrock function under trigonometric equalities."""

import oarlock.optimize as exa

N = 100_000

core = exa.Core(backend="cpu")
x = core.add_var(N, start=[-1.2, 1.0] * (N // 2))


def row(i: exa.Node) -> exa.Node:
    a, b, c = x[i], x[i + 1], x[i + 2]
    return 3 * b**3 + 4 * b + 2 * c + exa.sin(b - c) * exa.sin(b + c) - a * exa.exp(a - b) - 8


core.add_obj(100 * (x[i] ** 2 - x[i + 1]) ** 2 + (x[i] - 1) ** 2 for i in range(N - 1))
core.add_con(row, over=range(N - 2))

solution = exa.Model(core).solve()
print(f"\n{solution.status}: objective {solution.objective:.10f}")
