"""From a run file to a folder of maps and Dartmouth's results."""

from __future__ import annotations

import contextlib
import errno
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oarlock._output import replace_file
from oarlock.elastography import _folder, _quality, _summary
from oarlock.elastography._formats import nifti
from oarlock.elastography._inversion import Maps
from oarlock.elastography._limits import require_sweeps
from oarlock.elastography._run_files import material_files
from oarlock.elastography._run_files.mesh import Grid
from oarlock.elastography._run_files.problem import InverseProblem
from oarlock.elastography._run_files.setup import exam_of, header_of, settings_of
from oarlock.elastography._run_files.solving import prepare
from oarlock.elastography._workflow import invert_exam

SCAN_GRID = "scan_grid"
_LONGEST_STEM = 225  # bytes, which leaves room for the endings in a file's name


def resample(image: NDArray[np.float32], source: Grid, target: Grid) -> NDArray[np.float32]:
    """Trilinear among the voxels that have a value, where those hold most of the weight."""

    def interpolate(values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(
            ndimage.affine_transform(
                values.astype(np.float32),
                np.diag(target.step / source.step),
                source.indices(target.origin),
                target.shape,
                order=1,
                mode="grid-constant",
            )
        )

    weight = interpolate(np.isfinite(image))
    total = interpolate(np.nan_to_num(image))
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight >= 0.5)


class Job:
    """A run file that is read and checked. Its `exam` has the warnings that are known so far.

    With `out`, all results go there. Without, Dartmouth's go to the file's output stem, and the
    maps to a folder of the stem's name plus `_maps`.
    """

    def __init__(
        self,
        problem: InverseProblem,
        out: Path | None,
        *,
        sweeps: int | None = None,
        labels: Path | None = None,
        components: str | None = None,
        time_convention: str | None = None,
    ) -> None:
        named = problem._files.output_stem
        name = PurePosixPath(named.name).name
        if named.name.endswith("/") or name in ("", "..") or len(os.fsencode(name)) > _LONGEST_STEM:
            raise ValueError(
                f"{named.place}: the output stem must end in a name of up to {_LONGEST_STEM} bytes"
            )
        self.stem = problem.path.parent / named.name if out is None else out / name
        self.folder = self.stem.with_name(f"{name}_maps") if out is None else out

        count = problem.sweeps if sweeps is None else sweeps
        require_sweeps(count)
        self._setup, self._mesh_set, self._material = prepare(problem, problem.path.parent, count)
        self._require_to_keep_the_start(problem)
        regions: Any = labels
        if labels is None and self._mesh_set.labels is not None:
            regions = self._setup.mesh.on_grid(self._mesh_set.labels)
        exam = exam_of(replace(self._setup, time_convention=time_convention), regions, components)
        source = {"path": str(problem.path), "version": problem.version, "model": problem.model}
        self.exam = replace(
            exam,
            inputs=[record | {"run_file": source} for record in exam.inputs],
            warnings=_quality.that_apply(exam.warnings, self._setup.tissue),
        )

    def _require_to_keep_the_start(self, problem: InverseProblem) -> None:
        replaced = material_files.results_at(self.stem)
        for named in filter(material_files.is_result, problem._files.initial):
            if any(map(named.find(problem.path.parent).samefile, replaced)):
                raise ValueError(
                    f"{named.place}: the results would replace this initial solution. Choose"
                    " another output stem, or another folder with --out"
                )

    def _write_on_scan_grid(self, maps: Maps) -> None:
        folder, grid = self.folder / SCAN_GRID, self._mesh_set.scan_grid
        for name in _summary.QUANTITIES:
            (folder / _folder.map_file(name)).unlink(missing_ok=True)
        if grid is None:
            with contextlib.suppress(OSError):
                folder.rmdir()
            return
        folder.mkdir(exist_ok=True)
        for name, image in _summary.images_of(self.exam, maps).items():
            values = resample(image, self._setup.mesh._grid, grid)
            content = nifti.encode(values, header_of(grid), _summary.QUANTITIES[name].title)
            replace_file(folder / _folder.map_file(name), content)

    def _write(self, maps: Maps) -> None:
        mesh, material = self._setup.mesh, self._material
        fields = material.results(maps, mesh)
        material_files.write_results(self.stem, mesh, len(maps.history), fields, material.fitted)
        self._write_on_scan_grid(maps)

    def run(self, *, resume: bool = False, overwrite: bool = False, **rest: Any) -> dict[str, Any]:
        """Takes `invert_exam`'s arguments, and returns the summary."""
        is_begun = any((self.folder / n).exists() for n in (_folder.CHECKPOINT, _folder.SUMMARY))
        if not (overwrite or is_begun):  # else `invert_exam` knows whose the results are
            material_files.require_no_results(self.stem)
        if self.stem.parent.is_dir() and not os.access(self.stem.parent, os.W_OK):
            raise OSError(errno.EACCES, "the folder cannot be written", str(self.stem.parent))
        arguments = {"on_maps": self._write, **settings_of(self._setup), **rest}
        summary = invert_exam(
            self.exam, self.folder, resume=resume, overwrite=overwrite, **arguments
        )
        if not any(path.suffix == ".mtr" for path in material_files.results_at(self.stem)):
            # This very run had finished, but its legacy results have gone since.
            summary = invert_exam(self.exam, self.folder, overwrite=True, **arguments)
        return summary
