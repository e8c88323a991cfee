"""The inversion on GPUs, beside our own CPU back end."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oarlock
import phantoms
from measuring import NotMeasurableError, Result, Settings
from oarlock import elastography


def _timed(scan: elastography.Scan, mask: NDArray[Any], device: str) -> tuple[NDArray[Any], float]:
    """The complex modulus in the mask, and the seconds."""
    start = time.perf_counter()
    maps = elastography.invert(scan, mask, device=device)
    return (maps.storage_modulus + 1j * maps.loss_modulus)[mask], time.perf_counter() - start


def _distances(found: NDArray[Any], expected: NDArray[Any]) -> tuple[float, float]:
    """The RMS and the largest of the voxels' relative differences."""
    known = np.isfinite(expected)
    errors = np.abs(found[known] / expected[known] - 1)
    return float(np.sqrt(np.mean(errors**2))), float(errors.max())


def measure_maps(settings: Settings) -> Iterator[Result]:
    known = phantoms.KnownScan(settings, phantoms.NAMED["small"])
    expected, cpu_seconds = _timed(known.scan, known.mask, "cpu")
    for device in ("opencl", "vulkan") if settings.device == "auto" else (settings.device,):
        if not oarlock.Device.is_available(device):
            raise NotMeasurableError(f"there is no device {device}")
        found, seconds = _timed(known.scan, known.mask, device)
        rms, largest = _distances(found, expected)
        yield Result(
            f"small on {device}",
            f"{rms:.3%} RMS from the CPU's maps, {largest:.2%} at most;"
            f" {seconds:.0f} s for {cpu_seconds:.0f} s",
            "1%",
            rms <= 0.01,
        )


def measure_brain(settings: Settings) -> Iterator[Result]:
    """The phantom has the size and mask of the preset, and needs no more than NumPy."""
    if oarlock.Device("auto").backend == "cpu":
        raise NotMeasurableError("there is no real GPU")
    device = oarlock.Device(settings.device).name
    phantom = elastography.make_phantom((71, 89, 65), radius=0.015, outline="ellipsoid")
    first = _timed(phantom.scan, phantom.mask, device)[1]
    found, seconds = _timed(phantom.scan, phantom.mask, device)
    expected, cpu_seconds = _timed(phantom.scan, phantom.mask, "cpu")
    rms = _distances(found, expected)[0]
    yield Result(
        f"brain on {device}",
        f"{seconds:.1f} s, or {first:.1f} s at first, for the CPU's {cpu_seconds:.1f} s;"
        f" {rms:.3%} RMS from its maps",
        "15 s; 1%",
        seconds <= 15 and rms <= 0.01,
    )
