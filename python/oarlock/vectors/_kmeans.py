"""k-means."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from oarlock import _native
from oarlock._device import as_device
from oarlock.vectors._calls import DeviceLike
from oarlock.vectors._inputs import side_of
from oarlock.vectors._search_inputs import (
    Progress,
    checked_progress,
    host_rows,
    native_device,
    whole_number,
)
from oarlock.vectors._sparse import SparseRows


class ClusterCountError(ValueError, RuntimeError):
    """BenoStreamDB raises RuntimeError here."""


def kmeans(
    vectors: object,
    k: int,
    max_iters: int = 10,
    seed: int | None = None,
    device: DeviceLike = None,
    *,
    progress: Progress | None = None,
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The ``(k, d)`` centroids of ``(n, d)`` rows under squared L2, and each row's nearest one.

    It is Lloyd's method on all rows from a greedy k-means++ start, and stops early once no row
    changes its cluster. No cluster is empty if there are ``k`` different rows.

    Args:
        seed: Equal input and seed give equal output. None is the same as 0.
        device: A GPU keeps the rows for all iterations, or streams those that do not fit.
        progress: Called with the name of the step that is running and the share of it that is done.
    """
    rows, is_single = host_rows(vectors, "vectors")
    if isinstance(rows, SparseRows):
        raise TypeError("k-means takes only dense vectors")
    if is_single:
        raise ValueError(f"vectors must have the shape (n, d), not {rows.shape}")
    count = whole_number(k, "k", -(2**63))
    if len(rows) == 0:
        raise ClusterCountError("vectors has no rows to cluster")
    if not 1 <= count <= len(rows):
        raise ClusterCountError(f"k must be from 1 to the number of rows, {len(rows)}, not {count}")
    side = side_of(rows, "vectors", is_packed=False, is_sparse=False)
    return _native.kmeans(
        side.rows,
        count,
        whole_number(max_iters, "max_iters", 0),
        0 if seed is None else whole_number(seed, "seed", 0),
        native_device(as_device(device)),
        checked_progress(progress),
    )
