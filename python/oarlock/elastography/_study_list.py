"""Which scans a study has, under which names."""

from __future__ import annotations

import csv
import difflib
import io
import math
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

# For each name, arguments of load_exam.
Listing = dict[str, dict[str, Any]]

TABLE = "regions.csv"
FILE_COLUMNS = ("mask", "labels", "prior_labels", "fibres")
_COLUMNS = ("name", "scan", "frequency", *FILE_COLUMNS)
_LONGEST_NAME = 255  # bytes
_NEAR_MISS = 0.75  # how alike a heading is to one of ours, if it is a slip
_HEADING = re.compile(r"""(^|[,;\t]) *"? *scan *"? *($|[,;\t])""", re.IGNORECASE)
_SCAN_FILE = re.compile(r"\.(nii|mat)\b", re.IGNORECASE)


def _stem(path: Path) -> str:
    return re.sub(r"(_disp)?(\.nii|\.mat)?(\.gz)?$", "", path.name, count=1, flags=re.IGNORECASE)


def _labels_beside(scan: Path) -> dict[str, Path]:
    paths = (scan.with_name(f"{_stem(scan)}_labels.{ending}") for ending in ("nii.gz", "nii"))
    return next(({"labels": path} for path in paths if os.path.lexists(path)), {})


def _require_a_folder_name(name: str) -> None:
    is_odd = not isinstance(name, str) or not name or re.search(r"^\.|[/\\\0-\x1f]", name)
    if is_odd or name.casefold() == TABLE or len(os.fsencode(name)) > _LONGEST_NAME:
        raise ValueError(f"{name!r} cannot be a scan's name, which is also that of its folder")


def require_folder_names(names: Iterable[str]) -> None:
    """Names that differ only in case would share a folder on some file systems."""
    seen = set()
    for name in names:
        _require_a_folder_name(name)
        if name.casefold() in seen:
            raise ValueError(f"two scans of the study have the name {name!r}")
        seen.add(name.casefold())
    if not seen:
        raise ValueError("the study has no scans")


def of_files(paths: Sequence[Path], finds_labels: bool) -> Listing:
    """Each is named by its stem. If two stems are the same, their folders are put in front."""
    names = [_stem(path) for path in paths]
    if len({name.casefold() for name in names}) < len(names):
        folders = [path.parent.resolve() for path in paths]
        common = os.path.commonpath(folders)
        names = [
            "_".join([*folder.relative_to(common).parts, name])
            for folder, name in zip(folders, names, strict=True)
        ]
    require_folder_names(names)
    return {
        name: {"inputs": [path], **(_labels_beside(path) if finds_labels else {})}
        for name, path in zip(names, paths, strict=True)
    }


def _heading_line(lines: Sequence[str]) -> int:
    """Past any title, or Excel's `sep=`, but never past a scan. It counts from 0."""
    for number, line in enumerate(lines):
        if _HEADING.search(line.rstrip("\r\n")):
            return number
        if _SCAN_FILE.search(line):
            break
    return next((number for number, line in enumerate(lines) if line.strip()), 0)


def _lines(table: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        text = table.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{table}: this is not UTF-8 text. Save it as CSV in UTF-8") from None
    lines = io.StringIO(text, newline="").readlines() or [""]
    first = _heading_line(lines)
    delimiter = max(",;\t", key=lines[first].count)
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield first + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ValueError(f"{table}, line {first + reader.line_num}: {error}") from None


def _is_a_slip(heading: str) -> bool:
    """Such as `lables`, `freq` or `mask file`, which to pass over would change the maps."""
    is_part = any(heading.startswith(ours[:4]) for ours in ("frequency", *FILE_COLUMNS))
    return is_part or bool(difflib.get_close_matches(heading, _COLUMNS, 1, _NEAR_MISS))


def _columns(table: Path, cells: list[str]) -> list[str]:
    columns = [cell.lower() for cell in cells]
    others = [column for column in columns if column and column not in _COLUMNS]
    if slip := next(filter(_is_a_slip, others), None):
        raise ValueError(f"the column {slip!r} is none of {', '.join(_COLUMNS)}")
    for column in _COLUMNS:
        if columns.count(column) > 1:
            raise ValueError(f"there are two columns {column!r}")
    if "scan" not in columns:
        raise ValueError("the column 'scan' is missing")
    if others:
        listed = ", ".join(map(repr, others))
        warnings.warn(f"{table}: these columns are not used: {listed}", stacklevel=2)
    return columns


def _hertz(text: str) -> float:
    """A comma before three digits could mark thousands, and any other is a decimal point."""
    try:
        frequency = float(re.sub(r",(?!\d{3}$)", ".", text))
    except ValueError:
        frequency = math.nan
    if not 0 < frequency < math.inf:
        raise ValueError(f"the frequency must be a number of Hz such as 62.5, not {text!r}")
    return frequency


def _add_row(listing: Listing, folder: Path, columns: list[str], cells: list[str]) -> None:
    row = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
    if "" in row or any(cells[len(columns) :]):
        raise ValueError("a cell has no heading above it")
    if "scan" not in row:
        raise ValueError("the scan's file is missing")
    scan = folder / row["scan"].replace("\\", "/")
    name = unicodedata.normalize("NFC", row.get("name", _stem(scan)))
    _require_a_folder_name(name)
    if name in listing and "name" not in row:
        raise ValueError(f"an earlier scan is called {name!r} too. Add a column 'name'")

    entry = listing.setdefault(name, {"inputs": []})
    if entry["inputs"] and ("frequency" in entry) != ("frequency" in row):
        raise ValueError(f"give a frequency in all the rows of {name!r}, or in none")
    entry["inputs"].append(scan)
    if "frequency" in row:
        entry.setdefault("frequency", []).append(_hertz(row["frequency"]))
    for column in FILE_COLUMNS:
        if column in row:
            path = folder / row[column].replace("\\", "/")
            if entry.setdefault(column, path) != path:
                raise ValueError(f"an earlier row of {name!r} has another file as its {column}")


def of_table(table: Path) -> Listing:
    """Rows with one name are fitted together. Paths are relative to the table."""
    listing: Listing = {}
    columns = None
    for line, cells in _lines(table):
        try:
            if columns is None:
                columns = _columns(table, cells)
            else:
                _add_row(listing, table.parent, columns, cells)
        except ValueError as error:
            raise ValueError(f"{table}, line {line}: {error}") from None
    if not listing:
        raise ValueError(f"{table}: it lists no scans")
    return listing


def of_paths(paths: Sequence[Path], *, finds_labels: bool = True) -> Listing:
    if not any(path.suffix.lower() == ".csv" for path in paths):
        return of_files(paths, finds_labels)
    if len(paths) > 1:
        raise ValueError("a study is one table of scans, or the scans' files, but not both")
    return of_table(paths[0])
