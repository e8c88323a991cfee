"""Indexes that stay on a GPU: their answers on software devices, and their speed on a real one."""

import importlib.util
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oarlock
from distance_suites import random_rows
from measuring import NotMeasurableError, Result, Settings, median_seconds
from oarlock import vectors
from vector_sets import OUTPUT, VectorSet

Rows = NDArray[np.float32]

_KINDS = (vectors.FlatIndex, vectors.IvfIndex, vectors.GraphIndex)
_STAND_IN = OUTPUT.parent / "dev" / "tests" / "stand_in" / "libstand_in_gpu.so"
# A software device takes milliseconds for each row that it builds with.
_ROWS_BUILT_ON_DEVICE = 2000
_RECALL = 0.95
_CPU_CORES = 16


def _built(kind: type[vectors.Index], rows: Rows, metric: str, device: Any) -> vectors.Index:
    index = kind(rows.shape[1], metric, device)
    index.add(rows)
    return index


def _moved(index: vectors.Index, device: oarlock.Device) -> vectors.Index:
    with tempfile.TemporaryDirectory() as folder:
        index.save(Path(folder) / "moved.index")
        return vectors.load(Path(folder) / "moved.index", device)


def _compared(work: str, kind: type[vectors.Index], ours: float, cpus: float) -> Result:
    measured = f"recall {ours:.4f}; the CPU: {cpus:.4f}"
    if kind is vectors.FlatIndex:
        return Result(work, measured, "exact", ours == 1)
    return Result(work, measured, "at most 0.01 less", ours >= cpus - 0.01)


def _recall_among(rows: Rows, queries: Rows, ids: NDArray[Any]) -> float:
    """Under L2, against a scan in double precision."""
    exact = np.array([np.linalg.norm(rows - query.astype(float), axis=1) for query in queries])
    return float((np.take_along_axis(exact, ids, 1) <= np.sort(exact)[:, 9:10]).mean())


def _bytes_copied(index: vectors.Index, device: oarlock.Device, queries: Rows) -> int:
    device.reset_stats()
    index.search(queries, 10, effort=16)
    return round(device.get_stats()["memory_transfers_mb"] * 2**20 / len(queries))


def _answers_of(kind: type[vectors.Index], name: str, settings: Settings) -> Iterator[Result]:
    device = oarlock.Device(name)
    where = f"{kind.__name__} on {'the stand-in for cuda' if name == 'cuda' else name}"
    for set_name in ("cohere1k", "bge1k", "bigann10k"):
        data = VectorSet(settings, set_name)
        on_cpu = _built(kind, data.rows, data.metric, "cpu")
        index = _moved(on_cpu, device)
        recalls = (data.recall(each.search(data.queries, 10)[1]) for each in (index, on_cpu))
        yield _compared(f"{where}, {set_name}", kind, *recalls)

    some = data.rows[:_ROWS_BUILT_ON_DEVICE]
    smaller = _built(kind, some, data.metric, device)
    found = (
        each.search(data.queries, 10)[1] for each in (smaller, _built(kind, some, "l2", "cpu"))
    )
    recalls = (_recall_among(some, data.queries, ids) for ids in found)
    yield _compared(f"{where}, built there from {len(some):,} rows", kind, *recalls)

    few, many = (_bytes_copied(each, device, data.queries) for each in (smaller, index))
    yield Result(
        f"{where}, bytes copied for a query",
        f"{few} with {len(smaller):,} rows, {many} with {len(index):,}",
        "no growth",
        many <= few,
    )


def _answers_on(name: str, settings: Settings) -> list[Result]:
    """In a process of its own, since a driver is chosen once."""
    if name == "cuda":
        os.environ.update(OARLOCK_CUDA_LIBRARY=str(_STAND_IN), OARLOCK_NVRTC_LIBRARY=str(_STAND_IN))
    if not oarlock.Device.is_available(name):
        raise NotMeasurableError(f"there is no device {name}")
    return [result for kind in _KINDS for result in _answers_of(kind, name, settings)]


def measure_answers(settings: Settings) -> Iterator[Result]:
    names = ("opencl", "vulkan", "cuda") if settings.device == "auto" else (settings.device,)
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield from process.submit(_answers_on, name, settings).result()


def _real_gpu(settings: Settings) -> oarlock.Device:
    device = oarlock.Device(settings.device)
    command = [sys.executable, "-m", "oarlock", "devices", "--json"]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["devices"]
    software = {each["name"] for each in listed if each["is_software"]}
    if device.backend == "cpu" or device.name in software:
        raise NotMeasurableError(f"this suite needs a real GPU, and {device.name} is none")
    return device


def _exact_speed(device: oarlock.Device, repeats: int) -> Result:
    queries, rows = random_rows(1000, 1), random_rows(100_000, 2)
    index, asked = _built(vectors.FlatIndex, rows, "l2", device), device.put(queries)
    jobs: dict[str, Callable[[], object]] = {"ours": lambda: index.search(asked, 10)}
    ours = median_seconds(jobs, repeats, calls=3, pause=0)["ours"]
    print(f"       exact top 10 on {device.name}: {ours * 1e3:.2f} ms")
    if device.backend not in ("cuda", "rocm") or importlib.util.find_spec("torch") is None:
        raise NotMeasurableError(f"there is no PyTorch for {device.name}")
    import torch

    tensors = torch.from_dlpack(asked), torch.from_dlpack(device.put(rows))

    def peer() -> None:
        torch.cdist(*tensors).topk(10, largest=False)
        torch.cuda.synchronize(device.index)

    seconds = median_seconds(jobs | {"torch": peer}, repeats, calls=3, pause=0)
    ratio = seconds["torch"] / seconds["ours"]
    is_exact = _recall_among(rows, queries[:10], np.asarray(index.search(asked, 10)[1])[:10]) == 1
    return Result(
        f"exact top 10, 1,000 x 100,000 x 768, on {device.name}",
        f"{seconds['ours'] * 1e3:.2f} ms; cdist and topk: {seconds['torch'] * 1e3:.2f} ms;"
        f" {ratio:.2f}x",
        "2x",
        is_exact and ratio >= 2,
    )


def _rate_at_recall(index: vectors.Index, queries: Any, truth: NDArray[Any], repeats: int) -> float:
    """Queries a second, at the least effort that reaches the recall, or 0."""
    effort = 10
    while effort <= 256:
        found = np.asarray(index.search(queries, 10, effort)[1])[: len(truth)]
        if (found[:, :, None] == truth[:, None, :]).any(axis=2).mean() >= _RECALL:
            jobs = {"": lambda effort=effort: index.search(queries, 10, effort)}
            return len(queries) / median_seconds(jobs, repeats, calls=3, pause=0)[""]
        effort = math.ceil(effort * 1.15)
    return 0


def _graph_speed(device: oarlock.Device, repeats: int, count: int = 1_000_000) -> Result:
    """On rows of its own, since a GPU machine may have no data: 24 dimensions laid into 128."""
    rng = np.random.default_rng(0)
    asked = count // 20
    points = rng.standard_normal((count + asked, 24), np.float32)
    points += rng.standard_normal((1000, 24), np.float32)[rng.integers(1000, size=len(points))]
    data = points @ rng.standard_normal((24, 128), np.float32)
    rows, queries = data[asked:], data[:asked]
    truth = vectors.knn(queries[:1000], rows, 10, device="cpu")[1]

    threads = oarlock.get_num_threads()
    used = min(threads, _CPU_CORES)
    oarlock.set_num_threads(used)
    cpus = _rate_at_recall(_built(vectors.GraphIndex, rows, "l2", "cpu"), queries, truth, repeats)
    oarlock.set_num_threads(threads)
    on_gpu = _built(vectors.GraphIndex, rows, "l2", device)
    ours = _rate_at_recall(on_gpu, device.put(queries), truth, repeats)
    scaled = cpus * _CPU_CORES / used
    return Result(
        f"graph batches, {count:,} x 128, recall {_RECALL}, on {device.name}",
        f"{ours:,.0f} queries/s; {used} CPU threads: {cpus:,.0f},"
        f" or {scaled:,.0f} for {_CPU_CORES}",
        f"10x {_CPU_CORES} cores",
        cpus > 0 and ours >= 10 * scaled,
    )


def measure_speed(settings: Settings) -> Iterator[Result]:
    device = _real_gpu(settings)
    yield _graph_speed(device, settings.repeats)
    yield _exact_speed(device, settings.repeats)
