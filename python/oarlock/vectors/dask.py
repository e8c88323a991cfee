"""k-means over a Dask array, and an index in shards over partitioned Parquet.

Both run on the ``client`` that they are given, or else on Dask's current scheduler.
"""

from oarlock._extras import require_extra

require_extra("cluster")

from oarlock.vectors._dask_kmeans import kmeans  # noqa: E402
from oarlock.vectors._shards import ShardedIndex  # noqa: E402

__all__ = ["ShardedIndex", "kmeans"]
