"""Choosing the device of a model."""

from oarlock._native import Device, DeviceError


class ModelError(Exception):
    """A model cannot be built or run as asked."""


def backends() -> list[str]:
    """The names that `Core` knows, whether or not they can be used here."""
    return ["cpu", "cuda", "metal", "oneapi", "opencl", "rocm", "serial", "vulkan"]


def device_for(backend: str | Device | None) -> Device:
    if isinstance(backend, Device):
        return backend
    try:
        return Device("serial" if backend is None else str(backend))
    except DeviceError as error:
        raise ModelError(str(error)) from None
    except ValueError:
        raise ValueError(f"unknown backend {backend!r}; choose from {backends()}") from None
