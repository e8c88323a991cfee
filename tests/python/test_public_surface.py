"""What oarlock promises to keep."""

import difflib
import pickle
import re

import pytest

import oarlock
import oarlock.optimize as exa


def test_names_parameters_and_flags_are_those_listed(python, root):
    finished = python(root / "tools" / "public_surface.py")
    assert finished.returncode == 0, finished.stderr
    listed = (root / "tests" / "python" / "public_surface.txt").read_text("utf-8")
    changes = list(difflib.unified_diff(listed.splitlines(), finished.stdout.splitlines(), n=0))
    advice = "A line that goes breaks programs. To add one, run tools/public_surface.py --write"
    assert not changes, "\n".join([*changes[2:], advice])


def test_installed_headers_include_only_installed_ones(root):
    listing = (root / "cmake" / "Library.cmake").read_text()
    installed = set(re.search(r"set\(public_headers([^)]*)\)", listing)[1].split())
    included = {
        name
        for header in installed
        for name in re.findall(
            r'#include "oarlock/(.*)"', (root / "src" / "oarlock" / header).read_text()
        )
    }
    assert "device/device.h" in included
    assert included <= installed


def test_pickles_of_devices_arrays_and_errors_name_no_private_module():
    device = oarlock.Device("cpu")
    for item in (device, device.put([1.0]), oarlock.DeviceError("lost"), exa.ModelError("bad")):
        pickled = pickle.dumps(item)
        assert not re.search(rb"oarlock[.a-z]*\._", pickled)
        assert type(pickle.loads(pickled)) is type(item)


@pytest.mark.parametrize("caught", [oarlock.DeviceError, exa.ModelError])
def test_the_optimizers_missing_device_is_caught_as_either_kind_of_error(caught):
    with pytest.raises(caught, match="'cuda:99' cannot be used"):
        exa.Core("cuda:99")
