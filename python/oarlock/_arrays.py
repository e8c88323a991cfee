"""Arrays that stay on a device. NumPy is imported only when it is needed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock import _native
from oarlock._device import Device

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

DLPACK_CPU = 1
DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}


class Element(NamedTuple):
    """A type of number, in DLPack's terms."""

    kind: str
    bits: int

    @property
    def name(self) -> str:
        return "bool" if self.kind == "bool" else f"{self.kind}{self.bits}"

    @property
    def size(self) -> int:
        return self.bits // 8


def contiguous_strides(shape: tuple[int, ...], element: Element) -> tuple[int, ...]:
    return tuple(element.size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class DeviceArray:
    """An array on a device, from `Device.put` or from a call whose query is on a device.

    On CUDA and ROCm, ``cupy.asarray`` and ``torch.from_dlpack`` take it with no copy. Its values
    are complete when the call that made it returns.
    """

    _device: Device
    _memory: _native.Memory
    _element: Element
    _shape: tuple[int, ...]
    _strides: tuple[int, ...]  # in bytes
    _owner: object  # of another library's memory

    def __init__(self) -> None:
        raise TypeError("a DeviceArray comes from Device.put")

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        import numpy as np

        return np.dtype(self._element.name)

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._element.size

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        import numpy as np

        if self.nbytes == 0:
            return np.empty(self._shape, self.dtype)
        reaches = [(n - 1) * stride for n, stride in zip(self._shape, self._strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        spanned = np.empty(sum(map(abs, reaches)) + self._element.size, np.uint8)
        self._memory.download(-before, spanned)
        found = np.ndarray(self._shape, self.dtype, spanned, before, self._strides)
        return np.asarray(found, order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self._device.name} reaches NumPy only as a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no axes has no length")
        return self._shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Device.put, (self._device, self.numpy())

    def __repr__(self) -> str:
        return (
            f"DeviceArray(shape={self._shape}, dtype={self._element.name}, "
            f"device={self._device.name!r})"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        device_type = _native.dlpack_type(self._device._native)
        if device_type == 0:
            raise BufferError(
                f"other libraries cannot address the memory of {self._device.name}; "
                "call numpy() for a copy"
            )
        return device_type, max(self._device.index, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device == (DLPACK_CPU, 0) and self._device.backend != "cpu" and copy is not False:
            return self.numpy().__dlpack__()
        if copy:
            return self._device.put(self.numpy()).__dlpack__(
                max_version=max_version, dl_device=dl_device
            )
        self.__dlpack_device__()
        # None of our work is pending, so only that of an earlier borrower could precede the stream.
        self._memory.settle()
        code = next(code for code, kind in DLPACK_KINDS.items() if kind == self._element.kind)
        strides = [stride // self._element.size for stride in self._strides]
        lent: Any = self._memory.lend(self, self._shape, strides, code, self._element.bits)
        return lent.__dlpack__(max_version=max_version, dl_device=dl_device)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if _native.dlpack_type(self._device._native) <= DLPACK_CPU:
            raise AttributeError(f"an array on {self._device.name} is no CUDA array")
        self._memory.settle()
        self._memory.is_shared = True
        is_contiguous = self._strides == contiguous_strides(self._shape, self._element)
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self.dtype.str,
            "data": (self._memory.address() if self.nbytes else 0, False),
            "strides": None if is_contiguous else self._strides,
            "stream": None,
        }


def wrap(
    device: Device,
    memory: _native.Memory,
    element: Element,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
    owner: object = None,
) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array._device = device
    array._memory = memory
    array._element = element
    array._shape = shape
    array._strides = contiguous_strides(shape, element) if strides is None else strides
    array._owner = owner
    return array


def empty(device: Device, element: Element, shape: tuple[int, ...]) -> DeviceArray:
    size = math.prod(shape) * element.size
    try:
        memory = _native.Memory.allocate(device._native, size)
    except MemoryError:
        raise MemoryError(f"there is no room for an array of {size} bytes") from None
    return wrap(device, memory, element, shape)
