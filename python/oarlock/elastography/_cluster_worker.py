"""What a Dask worker does with zones. It keeps nothing between tasks but solvers for reuse."""

from __future__ import annotations

import functools
import threading
from typing import Any

from distributed import get_worker

import oarlock
from oarlock import _native
from oarlock.elastography._plan import native_devices

_Reply = dict[str, Any]  # of plain values, so that a scheduler needs no oarlock to pass it on
_making = threading.Lock()


def _reply(solver: _native.ZoneWorker, task: bytes, device: str, slots: int) -> _Reply:
    result = solver.solve(task)
    return {"result": result, "device": device, "slots": slots, "capacity": solver.capacity}


class _CpuSolvers:
    """Each of Dask's threads works alone, so the worker uses the cores that it was given."""

    def __init__(self, problem: bytes) -> None:
        self._problem = problem
        self._own = threading.local()

    def solve(self, task: bytes, threads: int) -> _Reply:
        if not hasattr(self._own, "solver"):
            self._own.solver = _native.ZoneWorker(self._problem, native_devices("serial"))
        return _reply(self._own.solver, task, "cpu", threads)


class _GpuSolver:
    """One solver has all of the worker's GPUs, since it sizes its batches to their memory."""

    def __init__(self, problem: bytes, devices: list[_native.Device]) -> None:
        self._solver = _native.ZoneWorker(problem, devices)
        self._in_use = threading.Lock()

    def solve(self, task: bytes, threads: int) -> _Reply:
        with self._in_use:
            usual = oarlock.get_num_threads()
            oarlock.set_num_threads(min(threads, usual))  # for the share that the CPU has
            try:
                return _reply(self._solver, task, self._solver.device, 1)
            finally:
                oarlock.set_num_threads(usual)


@functools.lru_cache(maxsize=2)
def _solvers(problem: bytes, names: str | None) -> _CpuSolvers | _GpuSolver:
    names = names or ",".join(oarlock.gpu_device_pool())
    devices = native_devices(names) if names else [_native.default_device()]
    if all(device.type() == "cpu" for device in devices):
        return _CpuSolvers(problem)
    return _GpuSolver(problem, devices)


def solve(problem: bytes, device: str | None, task: bytes) -> _Reply:
    """Besides the result, it tells how many tasks run here at once, and how many zones fill one."""
    with _making:
        solvers = _solvers(problem, device)
    return solvers.solve(task, get_worker().state.nthreads)


def release() -> _Reply:
    _solvers.cache_clear()
    return {}
