"""Choosing the device of a model."""

import oarlock
from oarlock import Device, DeviceError, _native, backends


class ModelError(Exception):
    """A model cannot be built or run as asked."""


def install_backend(name: str) -> None:
    """`oarlock.install_backend`, which here fails with `ModelError`."""
    try:
        oarlock.install_backend(name)
    except DeviceError as error:
        raise ModelError(str(error)) from None


def device_for(backend: str | Device | None) -> _native.Device:
    if isinstance(backend, Device):
        return backend._native
    try:
        return _native.Device("serial" if backend is None else str(backend))
    except DeviceError as error:
        raise ModelError(str(error)) from None
    except ValueError:
        raise ValueError(f"unknown backend {backend!r}; choose from {backends()}") from None
