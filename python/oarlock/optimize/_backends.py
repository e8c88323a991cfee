"""Choosing the device of a model."""

import oarlock
from oarlock import Device, DeviceError, _native, backends


class ModelError(Exception):
    """A model cannot be built or run as asked."""

    __module__ = "oarlock.optimize"  # for tracebacks and pickles


class DeviceModelError(ModelError, DeviceError):
    """examodels' programs catch the first kind, and those of the other workloads the second."""


def install_backend(name: str) -> None:
    """`oarlock.install_backend`, which here fails with an error that is a `ModelError` too."""
    try:
        oarlock.install_backend(name)
    except DeviceError as error:
        raise DeviceModelError(str(error)) from None


def _with_remedy(reason: str, backend: str) -> str:
    """Programs written for examodels look for this call in the message."""
    remedy = f"install_backend({backend!r})"
    if remedy in reason or backend not in backends():
        return reason
    return f"{reason}. On a machine with such a GPU, {remedy} adds any wheels that it lacks"


def device_for(backend: str | Device | None) -> _native.Device:
    if isinstance(backend, Device):
        return backend._native
    try:
        return _native.Device("serial" if backend is None else str(backend))
    except DeviceError as error:
        raise DeviceModelError(_with_remedy(str(error), str(backend))) from None
