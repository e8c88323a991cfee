"""Heavy numerical work on whatever processor is there. Each workload is a subpackage."""

from oarlock import _native
from oarlock._native import Device, DeviceError, get_num_threads, set_num_threads

__version__: str = _native.version

__all__ = ["Device", "DeviceError", "__version__", "get_num_threads", "set_num_threads"]
