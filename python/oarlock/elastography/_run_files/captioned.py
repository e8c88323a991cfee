"""The kinds of record that a run file repeats: a caption, and values under it."""

from __future__ import annotations

import math

from oarlock.elastography._run_files.problem import Pair
from oarlock.elastography._run_files.text import Records


def number(records: Records, what: str, low: float = 0, high: float = math.inf) -> float:
    return records.caption(what).numbers(what, 1, low, high)[0]


def whole(records: Records, what: str, low: int = 0, high: float = math.inf) -> int:
    return records.caption(what).whole(what, low, high)


def logical(records: Records, what: str) -> bool:
    return records.caption(what).logicals(what, 1)[0]


def pair(records: Records, what: str, count: int, low: float = 0) -> Pair:
    real = records.caption(what).numbers(what, count, low)
    return tuple(zip(real, records.numbers(what, count, low), strict=True))


def interleaved(records: Records, what: str, count: int) -> Pair:
    values = records.caption(what).numbers(what, 2 * count)
    return tuple(zip(values[::2], values[1::2], strict=True))


def listing(records: Records, what: str, count: int, high: float = math.inf) -> tuple[int, ...]:
    """People lower a count and leave its list as it was. An empty list may have no line."""
    records.caption(what)
    if count or records.has_numbers():
        return records.wholes(what, count, 1 if high < math.inf else 0, high, spare=True)
    return ()
