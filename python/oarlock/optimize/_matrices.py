"""A model's derivatives as SciPy's sparse arrays. SciPy is imported only when one is made."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock._extras import require_extra
from oarlock.optimize._arrays import Floats

# The values, the rows and the columns.
Triplets: TypeAlias = tuple[Floats, NDArray[np.int32], NDArray[np.int32]]


def sparse_array(triplets: Triplets, shape: tuple[int, int]) -> Any:
    """Entries that happen to be zero are kept, so the structure is the same at every point."""
    require_extra("optimize", "scipy")
    import scipy.sparse

    values, rows, columns = triplets
    return scipy.sparse.csr_array((values, (rows, columns)), shape=shape)


def with_upper_triangle(lower: Triplets) -> Triplets:
    values, rows, columns = lower
    below = rows != columns
    return (
        np.concatenate([values, values[below]]),
        np.concatenate([rows, columns[below]]),
        np.concatenate([columns, rows[below]]),
    )
