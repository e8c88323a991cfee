"""Distances on a GPU that holds the data, beside its memory's speed and ``torch.cdist``."""

import ctypes
import importlib.util
from collections.abc import Iterator

import oarlock
from distance_suites import is_l2, random_rows
from measuring import NotMeasurableError, Result, Settings, median_seconds
from oarlock import vectors


def _rated_bandwidth(device: oarlock.Device) -> float:
    """In bytes a second, from the clock and bus width that NVIDIA's driver reports."""
    if device.backend != "cuda":
        raise NotMeasurableError(f"the memory bandwidth of {device.name} is not known")
    driver = ctypes.CDLL("libcuda.so.1")
    kilohertz, bits = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.byref(kilohertz), 36, device.index)
    driver.cuDeviceGetAttribute(ctypes.byref(bits), 37, device.index)
    return 2 * kilohertz.value * 1e3 * bits.value / 8


def _measure_batch(device: oarlock.Device, settings: Settings) -> Iterator[Result]:
    query, rows = random_rows(1, 1)[0], random_rows(100_000, 2)
    asked, stored = device.put(query), device.put(rows)
    jobs = {"ours": lambda: vectors.l2_batch(asked, stored)}
    seconds = median_seconds(jobs, settings.repeats, calls=20, pause=0)["ours"]
    rate = rows.nbytes / seconds
    print(
        f"       resident l2_batch on {device.name}: {seconds * 1e3:.3f} ms, {rate / 1e9:.0f} GB/s"
    )
    rated = _rated_bandwidth(device)
    yield Result(
        f"resident l2_batch, 1 x 100,000 x 768, on {device.name}",
        f"{rate / rated:.0%} of {rated / 1e9:.0f} GB/s",
        "80%",
        is_l2(jobs["ours"]().numpy(), query, rows) and rate >= 0.8 * rated,
    )


def _measure_pairs(device: oarlock.Device, settings: Settings) -> Iterator[Result]:
    queries, rows = random_rows(1000, 1), random_rows(100_000, 2)
    asked, stored = device.put(queries), device.put(rows)
    jobs = {"ours": lambda: vectors.cdist(asked, stored)}
    ours = median_seconds(jobs, settings.repeats, calls=3, pause=0)["ours"]
    rate = 2 * len(queries) * rows.size / ours / 1e9
    print(f"       resident cdist on {device.name}: {ours * 1e3:.2f} ms, {rate:.0f} GFLOP/s")
    if device.backend not in ("cuda", "rocm") or importlib.util.find_spec("torch") is None:
        raise NotMeasurableError(f"there is no PyTorch for {device.name}")
    import torch

    tensors = torch.from_dlpack(asked), torch.from_dlpack(stored)

    def peer() -> None:
        torch.cdist(*tensors)
        torch.cuda.synchronize(device.index)

    seconds = median_seconds(jobs | {"torch": peer}, settings.repeats, calls=3, pause=0)
    yield Result(
        f"all pairs, 1,000 x 100,000 x 768, on {device.name}",
        f"{seconds['ours'] * 1e3:.2f} ms, torch.cdist {seconds['torch'] * 1e3:.2f} ms",
        "no slower",
        is_l2(jobs["ours"]().numpy()[-1], queries[-1], rows)
        and seconds["ours"] <= seconds["torch"],
    )


def measure_gpu(settings: Settings) -> Iterator[Result]:
    device = oarlock.Device(settings.device)
    if device.backend == "cpu":
        raise NotMeasurableError("there is no GPU")
    reasons = []
    for measure in (_measure_batch, _measure_pairs):
        try:
            yield from measure(device, settings)
        except NotMeasurableError as reason:
            reasons.append(str(reason))
    if reasons:
        raise NotMeasurableError("; ".join(reasons))
