"""NIfTI-1 and NIfTI-2 files, plain or gzipped."""

from __future__ import annotations

import gzip
import io
import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header, Nifti2Image
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from oarlock.elastography._formats import sidecar
from oarlock.elastography._formats.recording import (
    Recording,
    Volume,
    require_readable_size,
    voxel_size,
)
from oarlock.elastography._limits import describe_shape
from oarlock.elastography._notice import Notice

_METRES_BY_CODE = {0: 1e-3, 1: 1.0, 2: 1e-3, 3: 1e-6}  # unset means millimetres
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_MOST_TRAILING_BYTES = 2**20


def _read_header(path: Path, stream: io.BufferedIOBase) -> Nifti1Header:
    start = stream.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        size = kind.sizeof_hdr
        if start[:4] not in (size.to_bytes(4, "little"), size.to_bytes(4, "big")):
            continue
        if len(start) < size:
            raise EOFError
        # nibabel's checks would quietly turn a voxel size of 0 into 1.
        endianness = "<" if start[0] else ">"
        header: Nifti1Header = kind(start[:size], endianness, check=False)  # type: ignore[no-untyped-call]
        if header["magic"] != kind.single_magic:
            raise ValueError(f"{path}: only NIfTI in a single file is read, not .hdr with .img")
        return header
    raise ValueError(f"{path}: this is neither a NIfTI file nor a MATLAB file of v5 to v7.3")


def _read_values(path: Path, header: Nifti1Header, stream: io.BufferedIOBase) -> NDArray[Any]:
    shape = header.get_data_shape()
    if not 1 <= header["dim"][0] <= 7 or min(shape) < 1:
        raise HeaderDataError(f"its dimensions are {header['dim'].tolist()}")
    require_readable_size(str(path), shape)
    dtype = header.get_data_dtype()
    if dtype.kind not in "uifc":
        raise ValueError(
            f"{path}: its voxels are {header.get_value_label('datatype')}, not numbers"
        )
    if not header.sizeof_hdr <= header["vox_offset"] < 2**31:
        raise HeaderDataError(f"its data start at byte {header['vox_offset']}")

    stream.seek(header.get_data_offset())
    size = math.prod(shape) * dtype.itemsize
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    stream.read(_MOST_TRAILING_BYTES)  # gzip tests its checksum only on reaching the end
    values: NDArray[Any] = np.frombuffer(data, dtype).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        values = values * slope + intercept * (1 + 1j if dtype.kind == "c" else 1)
    return values.reshape(shape[:3] + tuple(count for count in shape[3:] if count != 1))


def read_volume(path: Path) -> Volume:
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(b"\x1f\x8b")
        stream = gzip.GzipFile(fileobj=file) if is_packed else file
        try:
            header = _read_header(path, stream)
            values = _read_values(path, header, stream)
        except EOFError:
            raise ValueError(f"{path}: the file is truncated: it ends before its data do") from None
        except (gzip.BadGzipFile, zlib.error, HeaderDataError) as error:
            raise ValueError(f"{path}: the file is damaged: {error}") from None
        except KeyError:
            raise ValueError(f"{path}: its data type, {header['datatype']}, is unknown") from None
    return Volume(str(path), values, _geometry(path, header))


def _geometry(path: Path, source: Nifti1Header) -> Nifti1Header:
    """A fresh header with only the place of the voxels, which is all that the maps inherit."""
    header = type(source)()
    header.set_data_shape(source.get_data_shape()[:3])
    for name in _GEOMETRY_FIELDS:
        header[name] = source[name]
    header["pixdim"][0] = -1 if source["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = abs(source["pixdim"][1:4])
    header["xyzt_units"] = source["xyzt_units"] % 8
    try:
        if int(header["xyzt_units"]) not in _METRES_BY_CODE:
            raise HeaderDataError(f"its unit of length has the code {header['xyzt_units']}")
        if not {int(header["qform_code"]), int(header["sform_code"])} <= set(range(6)):
            raise HeaderDataError("its qform or sform has an unknown code")
        if not np.isfinite(header.get_best_affine()).all():
            raise HeaderDataError("its affine or its voxel size is not finite")
    except (HeaderDataError, ValueError) as error:
        raise ValueError(f"{path}: the header is damaged: {error}") from None
    return header


def metres_per_unit(header: Nifti1Header) -> float:
    return _METRES_BY_CODE[int(header["xyzt_units"])]


def affine_in_metres(header: Nifti1Header) -> NDArray[np.float64]:
    affine = np.array(header.get_best_affine(), np.float64)
    affine[:3] *= metres_per_unit(header)
    return affine


def affine_notices(name: str, header: Nifti1Header) -> list[Notice]:
    sizes, axes = header["pixdim"][1:4], header.get_best_affine()[:3, :3]
    if np.allclose(axes.T @ axes / np.outer(sizes, sizes), np.eye(3), atol=0.02):
        return []
    message = (
        f"{name}: the affine does not describe upright voxels of {describe_shape(sizes)}, the size"
        " in pixdim. The inversion goes by pixdim, and the moduli grow with its square."
    )
    return [Notice("voxel_size", message)]


def spacing_of(name: str, header: Nifti1Header) -> tuple[float, float, float]:
    # In single precision 0.002 m is not 2 mm. The shortest decimals are what the writer meant.
    sizes = [float(str(size)) for size in header["pixdim"][1:4]]
    return voxel_size(name, sizes, metres_per_unit(header))


def read_recording(path: Path) -> Recording:
    volume = read_volume(path)
    assert volume.header is not None
    stem = re.sub(r"(\.nii)?(\.gz)?$", "", path.name, count=1, flags=re.IGNORECASE)
    spellings = [path.with_name(f"{stem}.{ending}") for ending in ("json", "JSON", "Json")]
    sidecar_path = next(filter(Path.exists, spellings), spellings[0])
    facts = sidecar.read(sidecar_path)
    spacing = spacing_of(str(path), volume.header)
    notices = affine_notices(str(path), volume.header)

    if facts.doubts:
        message = (
            f"{path}: oarlock prepare warned of {' and '.join(facts.doubts)}, so the maps may be"
            " wrong. Its report tells more."
        )
        notices.append(Notice("preparation_doubtful", message))

    def find(role: str) -> Volume | None:
        names = (f"{stem.removesuffix('_disp')}_{role}.{ending}" for ending in ("nii.gz", "nii"))
        found = [path.with_name(name) for name in names if path.with_name(name).exists()]
        return read_volume(found[0]) if found else None

    noise = find("noise") if facts.has_noise_image else None
    if facts.has_noise_image and noise is None:
        message = (
            f"{path}: its sidecar speaks of a noise image, but none lies beside it. The noise for"
            " OSS-SNR is measured from the waves instead."
        )
        notices.append(Notice("no_noise_image", message))

    return Recording(
        name=str(path),
        motion=volume.values,
        spacing=spacing,
        unit=facts.unit,
        frequency=facts.frequency,
        frequency_place=f"FrequencyHz in {sidecar_path}",
        density=facts.density,
        time_convention=facts.time_convention,
        header=volume.header,
        find_mask=lambda: find("mask"),
        noise=noise,
        notices=notices,
    )


def placed_header(affine: NDArray[np.float64], space: str) -> Nifti1Header:
    """The affine is in millimetres."""
    header = Nifti1Header()
    header.set_qform(affine, space)
    header.set_sform(affine, space)
    header.set_xyzt_units("mm")
    return header


def upright_header(spacing: tuple[float, float, float]) -> Nifti1Header:
    """For a grid with no affine of its own: the first voxel is at the origin."""
    return placed_header(np.diag([*(1e3 * size for size in spacing), 1]), "aligned")


def encode(values: NDArray[Any], geometry: Nifti1Header, description: str) -> bytes:
    """The content of a .nii.gz file. The same values always give the same bytes."""
    header = geometry.copy()
    header.set_data_dtype(values.dtype)
    header["descrip"] = description
    kind: Any = Nifti2Image if isinstance(header, Nifti2Header) else Nifti1Image
    return gzip.compress(kind(values, None, header).to_bytes(), compresslevel=4, mtime=0)
