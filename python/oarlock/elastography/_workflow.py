"""From an exam to a folder of results."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from oarlock import Device
from oarlock._output import replace_file, to_json
from oarlock.elastography import _checkpoint, _folder, _plan, _quality, _report, _summary
from oarlock.elastography._exam import Exam
from oarlock.elastography._formats import nifti
from oarlock.elastography._inversion import Maps, invert
from oarlock.elastography._settings import FIBRE_MODELS, Regularization, Tissue, Zones

if TYPE_CHECKING:
    from distributed import Client


def _takes_fibres(tissue: Tissue | None) -> TypeGuard[Tissue]:
    return tissue is not None and tissue.model in FIBRE_MODELS and tissue.fibres is None


def _takes_labels(regularization: Regularization | None) -> TypeGuard[Regularization]:
    if regularization is None or regularization.labels is not None:
        return False
    return bool(np.any(regularization.soft_prior or 0))


def require_images(
    tissue: Tissue | None, regularization: Regularization | None, has_fibres: bool, has_labels: bool
) -> None:
    """Of those that the settings leave to the exam."""
    if _takes_fibres(tissue) and not has_fibres:
        raise ValueError(f"the {tissue.model} model needs fibre directions. Give --fibres")
    if _takes_labels(regularization) and not has_labels:
        raise ValueError("the soft prior needs regions. Give --labels or --prior-labels")


def _fingerprint(exam: Exam, identity: _checkpoint.Identity) -> str:
    labels = None if exam.labels is None else _checkpoint.digest(exam.labels)
    return hashlib.sha256(json.dumps([identity, labels]).encode()).hexdigest()


def _finished_summary(folder: Path, fingerprint: str) -> dict[str, Any] | None:
    """The summary, if the folder has all the results of this very run."""
    try:
        summary: dict[str, Any] = json.loads((folder / _folder.SUMMARY).read_bytes())
        names = [_folder.REPORT, *map(_folder.map_file, summary["units"])]
        is_of_this_run = summary["fingerprint"] == fingerprint
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
    return summary if is_of_this_run and all((folder / name).exists() for name in names) else None


def _write_results(
    folder: Path,
    exam: Exam,
    tissue: Tissue | None,
    maps: Maps,
    fingerprint: str,
    on_maps: Callable[[Maps], object] | None,
) -> dict[str, Any]:
    """A folder has a summary only when its results are whole and of one run."""
    images = _summary.images_of(exam, maps)
    notices = _quality.that_apply(exam.warnings, tissue)
    notices += _quality.of_maps(maps, exam.scans, exam.mask, exam.labels, exam.density, tissue)
    text = to_json(_summary.summarize(exam, maps, images, notices, fingerprint), 2)
    summary: dict[str, Any] = json.loads(text)
    page = _report.render(exam, images, summary)

    (folder / _folder.SUMMARY).unlink(missing_ok=True)
    for name, (title, unit, _) in _summary.QUANTITIES.items():
        path = folder / _folder.map_file(name)
        if name in images:
            description = f"{title}, {unit}" if unit else title
            replace_file(path, nifti.encode(images[name], exam._header, description))
        else:
            path.unlink(missing_ok=True)  # it is left from a run with another model
    replace_file(folder / _folder.REPORT, page)
    if on_maps is not None:
        on_maps(maps)
    replace_file(folder / _folder.SUMMARY, text + "\n")
    return summary


def invert_exam(
    exam: Exam,
    out: str | os.PathLike[str],
    *,
    device: Device | str | Sequence[Device | str] | None = None,
    schedule: str = "gauss-newton",
    sweeps: int | None = None,
    tissue: Tissue | None = None,
    zones: Zones | None = None,
    regularization: Regularization | None = None,
    start: Mapping[str, ArrayLike] | None = None,
    hold: Collection[str] = (),
    client: Client | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Callable[[str, float], object] | None = None,
    on_maps: Callable[[Maps], object] | None = None,
) -> dict[str, Any]:
    """Writes an exam's maps, summary.json and report.html to a folder, and returns the summary.

    A checkpoint is kept there after each sweep. With `resume`, a run goes on from it, starts if
    there is none, and does nothing if it has finished. Earlier results, or a checkpoint that is not
    resumed, raise FileExistsError unless `overwrite` is set. `on_maps` gets the `Maps` just before
    summary.json is written, so a run is not finished until it has returned. The other arguments are
    `invert`'s. A model without fibres of its own, or a soft prior without labels, takes the exam's.
    """
    if not isinstance(exam, Exam):
        raise TypeError(f"invert_exam: it takes what load_exam returns, not {type(exam).__name__}")
    labels = exam.labels if exam.prior_labels is None else exam.prior_labels
    require_images(tissue, regularization, exam.fibres is not None, labels is not None)
    if _takes_labels(regularization):
        regularization = replace(regularization, labels=labels)
    if _takes_fibres(tissue):
        tissue = replace(tissue, fibres=exam.fibres)
    else:  # so that the summary does not claim fibres that were not used
        exam = replace(exam, fibres=None, _fibre_record=None)
    folder = Path(out)
    checkpoint = folder / _folder.CHECKPOINT
    plan = _plan.describe(tissue, zones, regularization, start, hold)
    identity = _checkpoint.identify(exam, schedule, sweeps, tissue, plan)
    fingerprint = _fingerprint(exam, identity)
    with _folder.claimed(folder):
        state = None
        if resume and checkpoint.exists():
            state = _checkpoint.load(checkpoint, identity)
        elif resume and (finished := _finished_summary(folder, fingerprint)):
            return finished
        elif not overwrite:
            _folder.require_no_checkpoint(folder)
            _folder.require_no_results(
                folder, "the results of another run" if resume else "earlier results"
            )

        maps = invert(
            exam.scans,
            exam.mask,
            density=exam.density,
            device=device,
            schedule=schedule,
            sweeps=sweeps,
            tissue=tissue,
            zones=zones,
            regularization=regularization,
            start=start,
            hold=hold,
            client=client,
            on_sweep=functools.partial(_checkpoint.save, checkpoint, identity),
            progress=progress,
            resume=state,
        )
        summary = _write_results(folder, exam, tissue, maps, fingerprint, on_maps)
        checkpoint.unlink(missing_ok=True)
    return summary
