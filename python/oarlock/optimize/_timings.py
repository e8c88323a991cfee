"""Counts and times of a model's evaluations."""

import threading

from oarlock import _native

_EVALUATIONS = ("objective", "gradient", "constraints", "jacobian", "hessian")


class Timings:
    """Totals that any thread may add to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals = dict.fromkeys((*_EVALUATIONS, "solve"), (0, 0.0))

    def add(self, name: str, seconds: float, calls: int = 1) -> None:
        with self._lock:
            calls_before, seconds_before = self._totals[name]
            self._totals[name] = (calls_before + calls, seconds_before + seconds)

    def add_solve(self, solution: _native.Solution) -> None:
        self.add("solve", solution.seconds)
        for name in _EVALUATIONS:
            calls: _native.Calls = getattr(solution.statistics, name)
            self.add(name, calls.seconds, calls.count)

    def __str__(self) -> str:
        with self._lock:
            lines = [f"{k:<12}{n:>8}{seconds:>12.6f}" for k, (n, seconds) in self._totals.items()]
        return "\n".join([f"{'':<12}{'calls':>8}{'seconds':>12}", *lines])
