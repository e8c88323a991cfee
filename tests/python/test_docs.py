"""The examples in the docs run, and print what they say."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock.optimize
import oarlock.vectors

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A folder with the examples, and the commands on the path."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(python, page, home):
    """The comment after a `print` is a line of its output."""
    source = "\n".join(blocks(page, "python"))
    finished = python("-c", source, cwd=home)
    assert finished.returncode == 0, finished.stderr
    promised = re.findall(r"^\s*print\(.*\)  # (.*)$", source, re.M)
    assert promised
    assert set(promised) <= set(finished.stdout.splitlines())


@pytest.mark.parametrize("page", pages_with("sh"))
def test_command_examples(page, home):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("oarlock "):
            subprocess.run(line, shell=True, check=True, cwd=home, env={"PATH": os.environ["PATH"]})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_package_docstring():
    assert doctest.testmod(oarlock.optimize) == (0, 5)
    assert doctest.testmod(oarlock.vectors) == (0, 2)


def test_the_demo_of_vectors(python):
    output = python(ROOT / "examples" / "similar_digits.py").stdout
    recalls = [float(each) for each in re.findall(r"recall ([\d.]+),", output)]
    assert len(recalls) == 3
    assert min(recalls) > 0.9


def test_the_demo(python):
    output = python(ROOT / "examples" / "luksan_vlcek.py").stdout
    assert output.endswith("first_order: objective 6.2324586324\n")
