"""oarlock-nl, by itself and as Pyomo calls it."""

import gzip
import os
import subprocess

import pyomo.environ as pyo
import pytest

import oarlock
from nl_files import FREE, Nl, hs071


@pytest.fixture(autouse=True)
def program_on_the_path(root, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(root / "build" / "dev" / "apps"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def run(*arguments, **variables):
    command = ["oarlock-nl", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.fixture
def code_of(tmp_path):
    def solve(problem, *options, **variables):
        (tmp_path / "stub.nl").write_bytes(problem.encode())
        finished = run("stub", "-AMPL", *options, **variables)
        assert finished.returncode == 0, finished.stderr
        return int((tmp_path / "stub.sol").read_text().split("objno 0 ")[1].split()[0])

    return solve


def test_the_version_and_the_help():
    assert run("-v").stdout == f"oarlock-nl {oarlock.__version__}\n"
    assert "max_iter" in run("-=").stdout
    assert (run("--help").returncode, run().returncode) == (0, 2)


def test_result_codes(code_of):
    assert code_of(hs071()) == 0
    assert code_of(hs071(), "mu_strategy=adaptive", "device=opencl") == 0
    assert code_of(Nl([FREE], rows=[((77, "v0"), (None, -1))], start=[1])) == 200
    assert code_of(Nl([(2, 1)])) == 200
    assert code_of(Nl([FREE], gradient=[(0, 1.0)])) == 300
    assert code_of(hs071(), "max_iter=2") == 400
    assert code_of(hs071(), "max_cpu_time", "0") == 401
    assert code_of(Nl([FREE], (43, "v0"), start=[-1])) == 502


def test_the_command_line_overrides_the_environment_and_that_the_file(code_of, tmp_path):
    (tmp_path / "ipopt.opt").write_bytes(b"# mine\r\ntol 1d-9\r\n\r\nmax_iter  2 # few\r\n")
    assert code_of(hs071()) == 400
    assert code_of(hs071(), ipopt_options="max_iter=50") == 0
    assert code_of(hs071(), "max_iter=1", oarlock_options="print_level 0 max_iter = 50") == 400
    (tmp_path / "my file").write_text("max_iter 50")
    assert code_of(hs071(), oarlock_options='option_file_name="my file"') == 0


def test_the_default_device_is_that_of_the_environment(code_of):
    assert code_of(hs071(), "device=cpu", OARLOCK_DEVICE="abacus") == 0
    assert "running on serial" in run("stub", OARLOCK_DEVICE="serial").stdout
    refused = run("stub", OARLOCK_DEVICE="abacus")
    assert refused.returncode == 2
    assert refused.stderr.startswith("oarlock-nl: error: OARLOCK_DEVICE: ")


def test_ignored_options_warn_and_bad_ones_fail(tmp_path):
    (tmp_path / "stub.nl").write_bytes(hs071().encode())
    finished = run("stub.nl", "linear_solver=ma57", "ma57_pivtol=0.1", "print_level=0")
    assert (finished.returncode, finished.stdout) == (0, "")
    assert "linear_solver=ma57 is ignored" in finished.stderr
    assert "ma57_pivtol=0.1 is ignored" in finished.stderr
    for arguments, message in [
        (["stub", "tol=small"], "tol must be a number, not 'small'"),
        (["stub", "tol=-1"], "tol must be a positive number"),
        (["stub", "max_iter"], "expected a value after 'max_iter'"),
        (["stub", "output_file=./stub.nl"], "would replace the input"),
        (["stub", "output_file=absent/log"], "absent/log: No such file"),
        (["stub", "device=tpu"], "tpu"),
        (["absent"], "absent.nl: No such file"),
    ]:
        finished = run(*arguments, "-AMPL")
        assert finished.returncode == 2
        assert message in finished.stderr
    assert not list(tmp_path.glob("*.sol*"))


def test_every_option_that_is_listed_is_documented(root):
    pages = "".join((root / "docs" / name).read_text() for name in ("nl.md", "solver.md"))
    names = [line.split()[0] for line in run("-=").stdout.splitlines()]
    assert len(names) > 40
    assert [name for name in names if f"`{name}`" not in pages] == []


def test_a_gzipped_problem_has_the_same_stub(tmp_path):
    (tmp_path / "stub.nl.gz").write_bytes(gzip.compress(hs071().encode()))
    assert run("stub.nl.gz", "-AMPL").returncode == 0
    assert "objno 0 0" in (tmp_path / "stub.sol").read_text()


def projection(sign):
    """The point of a line that is nearest to (3, 3, -1, 4), within bounds that hold c and d."""
    model = pyo.ConcreteModel()
    model.a, model.b = pyo.Var(), pyo.Var()
    model.c, model.d = pyo.Var(bounds=(0, None)), pyo.Var(bounds=(None, 1))
    model.away = pyo.Expression(expr=(model.a - 3) ** 2 + (model.b - 3) ** 2)
    model.cost = pyo.Objective(
        expr=sign * (model.away + (model.c + 1) ** 2 + (model.d - 4) ** 2), sense=sign
    )
    model.line = pyo.Constraint(expr=model.a + model.b <= 2)
    model.loose = pyo.Constraint(expr=(1, model.away, 100))
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT_EXPORT)
    for side in "LU":
        model.add_component(f"ipopt_z{side}_out", pyo.Suffix(direction=pyo.Suffix.IMPORT))
        model.add_component(f"ipopt_z{side}_in", pyo.Suffix(direction=pyo.Suffix.EXPORT))
    return model


@pytest.mark.parametrize("sign", [1, -1])
def test_pyomo_gets_the_slopes_of_the_optimum_by_each_bound(sign):
    model = projection(sign)
    pyo.assert_optimal_termination(pyo.SolverFactory("asl:oarlock-nl").solve(model))
    assert pyo.value(model.cost) == pytest.approx(18 * sign)
    assert model.dual[model.line] == pytest.approx(-4 * sign)
    assert model.ipopt_zL_out[model.c] == pytest.approx(2 * sign)
    assert model.ipopt_zU_out[model.d] == pytest.approx(-6 * sign)


def with_scaling_factors(model):
    model.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    parts = (model.a, model.b, model.c, model.d, model.line, model.cost)
    model.scaling_factor.update(zip(parts, (20, 0, 1e-3, 50, 0.1, 4), strict=True))
    return model


def test_pyomos_scaling_factors_change_the_path_and_not_the_answer():
    model, solver = with_scaling_factors(projection(1)), pyo.SolverFactory("asl:oarlock-nl")
    solver.options["nlp_scaling_method"] = "user-scaling"
    solver.solve(model, options={"max_iter": 0})
    # The push of 0.01 and the multiplier of 1 are those of the scaled problem.
    assert (model.c.value, model.ipopt_zU_out[model.d]) == pytest.approx((10, -50 / 4))
    pyo.assert_optimal_termination(solver.solve(model))
    assert (model.a.value, model.b.value) == pytest.approx((1, 1))
    assert (model.c.value, model.d.value) == pytest.approx((0, 1), abs=2e-8)
    assert model.dual[model.line] == pytest.approx(-4)
    assert (model.ipopt_zL_out[model.c], model.ipopt_zU_out[model.d]) == pytest.approx((2, -6))


def test_a_negative_scale_gives_the_slopes_of_the_maximum():
    model = projection(-1)
    model.cost.sense = pyo.minimize
    pyo.SolverFactory("asl:oarlock-nl").solve(model, options={"obj_scaling_factor": -1})
    assert (model.dual[model.line], model.ipopt_zL_out[model.c]) == pytest.approx((4, -2))


@pytest.mark.parametrize("scaling", ["gradient-based", "user-scaling"])
@pytest.mark.parametrize("sign", [1, -1])
def test_pyomo_starts_warm_from_the_suffixes(sign, scaling):
    model, solver = with_scaling_factors(projection(sign)), pyo.SolverFactory("asl:oarlock-nl")
    solver.options["nlp_scaling_method"] = scaling
    solver.solve(model)
    model.ipopt_zL_in.update(model.ipopt_zL_out)
    model.ipopt_zU_in.update(model.ipopt_zU_out)
    solver.solve(model, options={"warm_start_init_point": "yes", "max_iter": 0})
    assert model.dual[model.line] == pytest.approx(-4 * sign)
    assert model.ipopt_zL_out[model.c] == pytest.approx(2 * sign)
    assert model.ipopt_zU_out[model.d] == pytest.approx(-6 * sign)


def test_pyomo_hears_of_an_infeasible_model():
    model = projection(1)
    model.far = pyo.Constraint(expr=model.a + model.b >= 3)
    solver = pyo.SolverFactory("asl:oarlock-nl")
    result = solver.solve(model, load_solutions=False, symbolic_solver_labels=True)
    assert result.solver.termination_condition == pyo.TerminationCondition.infeasible
    assert ", far, is" in result.solver.message or ", line, is" in result.solver.message
