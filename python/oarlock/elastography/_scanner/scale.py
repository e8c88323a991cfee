"""Which stored value stands for a full turn of phase. Headers do not say."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from oarlock.elastography._formats.recording import Volume
from oarlock.elastography._notice import Notice
from oarlock.elastography._scanner.masking import Mask

_USUAL_TURNS = (math.tau, 256, 360, 1024, 2048, 4096, 1000 * math.tau, 8192, 16384, 32768, 65536)
_CLOSE = 0.01
_WRAP = 0.9  # of the range, for a jump between neighbours
_FEWEST_WRAPS = 10
_WIDEST_UNWRAPPED = 200  # radians


def _span(volume: Volume) -> float:
    values = volume.values[np.isfinite(volume.values)]
    return float(values.max()) - float(values.min())


def _wraps(volume: Volume, mask: Mask, span: float) -> bool:
    """Whether neighbours in the tissue jump across nearly the whole range."""
    count = 0
    for axis in (0, 1):
        inside = np.moveaxis(mask, axis, 0)
        for image in np.moveaxis(volume.values, (3, axis), (0, 1)):
            pairs = inside[1:] & inside[:-1]
            jumps = image[1:][pairs].astype(np.float64) - image[:-1][pairs]
            count += int(np.count_nonzero(abs(jumps) > _WRAP * span))
            if count >= _FEWEST_WRAPS:
                return True
    return False


def _usual_turn(span: float) -> float | None:
    return next((turn for turn in _USUAL_TURNS if abs(span / turn - 1) < _CLOSE), None)


def _without_wraps(volumes: Sequence[Volume], span: float) -> tuple[float, list[Notice]]:
    """Phase that never wraps gives the same waves under any scale that makes no wraps appear."""
    if turn := _usual_turn(span):
        return turn, []
    is_whole = all(np.array_equal(each.values, each.values.round(), True) for each in volumes)
    if span < _WIDEST_UNWRAPPED and not is_whole:
        return math.tau, []
    turn = next((turn for turn in _USUAL_TURNS if turn > span), 2 * span)
    message = (
        f"The phase spans {span:.5g} and never wraps, so its scale is unknown. A full turn is taken"
        f" as {turn:.5g}. The stiffness does not depend on it, but --full-turn sets it."
    )
    return turn, [Notice("phase_scale", message)]


def full_turns(
    volumes: Sequence[Volume], mask: Mask, given: float | None
) -> tuple[list[float], list[Notice]]:
    """One for each image. An image that never wraps has the scale of those that do."""
    if given is not None:
        return [given] * len(volumes), []
    spans = [_span(volume) for volume in volumes]
    own = [
        (_usual_turn(span) or span) if _wraps(volume, mask, span) else None
        for volume, span in zip(volumes, spans, strict=True)
    ]
    if evident := [turn for turn in own if turn]:
        return [turn or evident[0] for turn in own], []
    turn, notices = _without_wraps(volumes, max(spans))
    return [turn] * len(volumes), notices
