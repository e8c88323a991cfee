"""Searches whose queries and results stay on a GPU."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock import _native
from oarlock._arrays import DeviceArray, Element, wrap
from oarlock._device import Device
from oarlock._transfer import view_on_device
from oarlock.vectors._inputs import side_of
from oarlock.vectors._search_inputs import Progress, checked_progress, id_array, whole_number


class HeldQueries(NamedTuple):
    array: DeviceArray
    rows: _native.Rows


def queries_on_gpu(
    given: object, index: _native.VectorIndex, likely: Device | None
) -> HeldQueries | None:
    """None for queries that must pass through the host, where a wrong shape is reported too."""
    is_packed = index.metric in (_native.Metric.HAMMING, _native.Metric.JACCARD)
    array = None if is_packed or index.is_sparse else view_on_device(given, likely)
    if array is None or array.device.backend == "cpu":
        return None
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        return None
    return HeldQueries(array, side_of(array, "queries", is_packed=False, is_sparse=False).rows)


def search_on_gpu(
    index: _native.VectorIndex,
    queries: HeldQueries,
    k: int,
    effort: int | None,
    allow: object,
    progress: Progress | None,
) -> tuple[Any, Any]:
    """The distances and the ids, as `DeviceArray`s beside the queries."""
    device = queries.array.device
    k = whole_number(k, "k", 1)
    distances, ids = index.search_on_device(
        queries.rows,
        device._native,
        k,
        None if effort is None else whole_number(effort, "effort", 1),
        None if allow is None else id_array(allow, "allow", drops_impossible=True),
        checked_progress(progress),
    )
    shape = (*queries.array.shape[:-1], k)
    return (
        wrap(device, distances, Element("float", 32), shape),
        wrap(device, ids, Element("int", 64), shape),
    )
