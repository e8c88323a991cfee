"""Models on GPUs give the CPU's derivatives and answers."""

import os
from unittest import mock

import numpy as np
import pytest

import oarlock
import oarlock.optimize as exa
from gpu_support import CUDA
from oarlock.optimize import grid

START = np.linspace(0.2, 0.7, 6)
UNARY = (
    "abs sqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinpi cospi asin acos "
    "atan sinh cosh tanh asinh atanh sign signbit floor ceil sinc"
)


@pytest.fixture(scope="module", params=["opencl", "cuda", "vulkan"])
def device(request):
    with mock.patch.dict(os.environ, CUDA):
        return oarlock.Device(request.param)


def every_function(core):
    functions = [getattr(exa, name) for name in UNARY.split()]
    functions += [lambda a: exa.acosh(2 + a), lambda a: a**a, lambda a: -exa.hypot(a, 2) / a]
    functions += [lambda a: exa.atan(a, 1 - a), lambda a: exa.max(a, 0.5) * exa.min(a, 0.4)]
    for function in functions:
        x = core.add_var(6, start=START)
        core.add_con(lambda i, f=function, x=x: f(x[i] * x[i + 1] + 0.2), range(5), lcon=-9, ucon=9)
        core.add_obj(lambda i, f=function, x=x: f(x[i] * x[i + 1] + 0.2), over=range(5))
        core.add_obj(lambda i, x=x: 30 * (x[i] - 0.45) ** 2, over=range(6))


def tables_parameters_and_bounds(core):
    y = core.add_var(
        3,
        range(2, 6),
        start=[[0.5, 0.4, 0.3, 0.2]] * 3,
        lvar=0.0,
        uvar=[[2.0], [0.6], [np.inf]] * np.ones(4),
    )
    fixed = core.add_var(2, lvar=1.5, uvar=1.5)
    weight = core.add_par([1.0, 300.0, 2.0])
    table = np.array(
        [(0, 2, 0.5), (2, 5, 1.5), (0, 2, 2.0)], [("t", int), ("i", int), ("c", float)]
    )
    core.add_obj(
        lambda t, i: weight[t] * (y[t, i] - fixed[0]) ** 2, over=exa.product(range(3), range(2, 6))
    )
    rows = core.add_con(
        lambda t: 400 * y[t, 2] * y[t, 3], over=range(3), lcon=[0, 100, 0], ucon=[400, 100, np.inf]
    )
    core.add_con(rows, lambda row: (row.t, row.c * y[row.t, row.i] * fixed[1]), table)


def needs_restoration(core):
    """The example of Wächter and Biegler (2000)."""
    x = core.add_var(3, start=[-2.0, 3.0, 1.0], lvar=[-np.inf, 0.0, 0.0])
    core.add_obj(x[0])
    core.add_con(x[0] ** 2 - x[1] - 1)
    core.add_con(x[0] - x[2] - 0.5)


def infeasible(core):
    x = core.add_var(2, start=0.3)
    core.add_obj(x[0])
    core.add_con(x[0] ** 2 + x[1] ** 2 + 1)


def dependent_rows(core):
    x = core.add_var(2, start=0.3)
    core.add_obj(-((x[0] - 2) ** 2) + 3 * x[1] ** 2)
    core.add_con(lambda i: (i + 1) * (x[0] + x[1] - 1), over=range(3))


def no_rows(core):
    x = core.add_var(2, start=[-1.2, 1.0])
    core.add_obj(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2)


def beyond_single_precision(core):
    x = core.add_var(1, start=1.0)
    core.add_obj((1e40 * x[0] - 3e40) ** 2 / 1e80)


def nothing(core):
    pass


def on_both(device, write):
    cores = exa.Core(backend=device), exa.Core()
    for core in cores:
        write(core)
    return [exa.Model(core) for core in cores]


def test_every_function_and_its_derivatives(device):
    on_gpu, on_cpu = on_both(device, every_function)
    x = np.resize(START, on_cpu.nvar)
    tolerance = 1e-13 if device.has_double else 1e-3
    for name in ("objective", "gradient", "constraints"):
        found, expected = getattr(on_gpu, name)(x), getattr(on_cpu, name)(x)
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 100)
    # A Newton step depends on every first and second derivative.
    steps = [model.solve(max_iter=1, print_level=0).x for model in (on_gpu, on_cpu)]
    np.testing.assert_allclose(*steps, rtol=tolerance * 10)


@pytest.mark.parametrize(
    ("write", "outcome"),
    [
        (tables_parameters_and_bounds, "optimal"),
        (needs_restoration, "optimal"),
        (infeasible, "infeasible"),
        (dependent_rows, "optimal"),
        (no_rows, "optimal"),
        (beyond_single_precision, "optimal"),
        (nothing, "optimal"),
    ],
)
def test_the_answer_is_the_cpus(device, write, outcome):
    found, expected = (model.solve(print_level=0) for model in on_both(device, write))
    assert found.solver_specific["outcome"] == expected.solver_specific["outcome"] == outcome
    assert found.device == device.name
    np.testing.assert_allclose(found.x, expected.x, atol=1e-6)
    assert found.objective == pytest.approx(expected.objective, abs=1e-6)
    if device.has_double:
        assert abs(found.iterations - expected.iterations) <= expected.iterations / 4


def test_a_power_flow(device, root):
    case = root / "examples" / "four_bus.m"
    found, expected = (
        grid.OptimalPowerFlow(case, where).solve(print_level=0) for where in (device, "cpu")
    )
    assert found.solution.success
    np.testing.assert_allclose(found.price, expected.price, rtol=1e-6)


def test_a_model_that_is_too_large_says_by_how_much(device):
    core = exa.Core(backend=device)
    x = core.add_var(20_000)
    core.add_obj((x[i] - 1) ** 2 for i in range(20_000))
    before = device.memory_status()["used"]
    device.set_memory_limit(before + 100_000)
    try:
        with pytest.raises(oarlock.DeviceError, match=r"\d+ bytes are needed, and \d+ are free"):
            core.solve(print_level=0)
    finally:
        device.set_memory_limit(None)
    assert device.memory_status()["used"] == before
    assert core.solve(print_level=0).success


def test_single_precision_takes_the_first_iterations_and_the_host_the_last(capsys):
    device = oarlock.Device("vulkan")
    solution = on_both(device, no_rows)[0].solve()
    before, after = capsys.readouterr().out.split("the host evaluates the model")
    assert "\n  10 " in before and f"\n{solution.iterations:4} " in after
    assert device.get_stats()["total_kernel_launches"] > 30
    assert solution.dual_feas < 1e-8
