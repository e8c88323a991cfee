"""The table of a study's regional results."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from oarlock.elastography._summary import QUANTITIES, STATISTICS

FORMAT_VERSION = 1
# Where a spreadsheet may start a cell, whichever separator it assumes, and find a formula.
_BEFORE_A_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@＝＋－＠])""")


class Outcome(NamedTuple):
    """What became of one scan of a study.

    Attributes:
        status: ``"inverted"``, ``"skipped"`` if it was finished before, or ``"failed"``.
        summary: What `invert_exam` returned, unless it failed.
        error: Why it failed, if it did.
    """

    name: str
    status: str
    summary: dict[str, Any] | None = None
    error: str | None = None


def _as_text(cell: str) -> str:
    """Names of files end up in cells, and must not run as formulas there."""
    return _BEFORE_A_FORMULA.sub(r"\1'", cell.replace("\0", "\\0"))


def _rows(outcome: Outcome) -> Iterator[dict[str, object]]:
    scan = {"scan": _as_text(outcome.name), "format_version": FORMAT_VERSION}
    summary = outcome.summary
    if summary is None:
        yield scan | {"status": "failed", "error": _as_text(outcome.error or "")}
        return
    codes = " ".join(dict.fromkeys(warning["code"] for warning in summary["warnings"]))
    for region in [summary["tissue"], *summary["regions"]]:
        yield {
            **scan,
            "status": "ok",
            "region": region.get("label", "all"),
            "voxels": region["voxels"],
            "mapped_voxels": region["mapped_voxels"],
            "warnings": _as_text(codes),
            **{
                f"{quantity}_{statistic}": region[quantity][statistic]
                for quantity in summary["units"]
                for statistic in STATISTICS
            },
        }


def encode(outcomes: Iterable[Outcome]) -> bytes:
    rows = [row for outcome in outcomes for row in _rows(outcome)]
    present = {column for row in rows for column in row}
    figures = (f"{quantity}_{statistic}" for quantity in QUANTITIES for statistic in STATISTICS)
    columns = [
        *("scan", "status", "region", "voxels", "mapped_voxels"),
        *filter(present.__contains__, figures),
        *("warnings", "error", "format_version"),
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")  # a file's name need not be Unicode
