"""Reading scans, masks and label images. A file's content tells its format, not its name."""

from __future__ import annotations

from pathlib import Path

from oarlock._mat_v5 import HEADER_BYTES
from oarlock.elastography._formats import matlab, nifti
from oarlock.elastography._formats.recording import Recording, Volume


def _is_matlab(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    if not start:
        raise ValueError(f"{path}: the file is empty")
    return start.startswith(b"MATLAB") or path.suffix.lower() == ".mat"


def read_recordings(path: Path) -> list[Recording]:
    return matlab.read_recordings(path) if _is_matlab(path) else [nifti.read_recording(path)]


def read_volume(path: Path, variable: str) -> Volume:
    """Reads one number for each voxel. `variable` picks among a MATLAB file's arrays."""
    return matlab.read_volume(path, variable) if _is_matlab(path) else nifti.read_volume(path)
