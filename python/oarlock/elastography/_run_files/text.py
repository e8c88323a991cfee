"""Text as Fortran programs read it, and as people edit it."""

from __future__ import annotations

import codecs
import errno
import math
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

_Value = TypeVar("_Value")

# Fortran leaves out the letter before an exponent of three digits.
_NUMBER = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:[de]([+-]?\d+)|([+-]\d{3}))?", re.I | re.A)
_LOGICAL = re.compile(r"\.?(?:(t|true)|f|false)\.?", re.I)
_REPEAT = re.compile(r"(\d{1,2})\*(.+)", re.A)
_COMMENT = re.compile(r"[!#].*|(?<!\S)%.*")
_PATH = re.compile(r"""(["'])(.+?)\1|(.+?),*(?:\s+[!#%].*)?$""")
_NO_FILE = ("0", "unused")
_LONGEST_PATH = 4096
_LONGEST_QUOTE = 60


def read_lines(path: Path, most_bytes: int) -> list[str]:
    """The text is UTF-8, UTF-16 with a byte-order mark, or else Latin-1."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path}: the file is over the limit of {most_bytes >> 20:,} MiB")
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a").removesuffix("\n").split("\n")


def words_of(line: str) -> list[str]:
    """What commas and blanks divide, up to a comment. `3*0.5` stands for three words."""
    words = []
    for word in _COMMENT.sub("", line).replace(",", " ").split():
        repeat = _REPEAT.fullmatch(word)
        words += [repeat[2]] * max(int(repeat[1]), 1) if repeat else [word]
    return words


def as_number(word: str) -> float | None:
    match = _NUMBER.fullmatch(word)
    return float(f"{match[1]}e{match[2] or match[3] or 0}") if match else None


def as_logical(word: str) -> bool | None:
    match = _LOGICAL.fullmatch(word)
    return bool(match[1]) if match else None


def quote(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def _leading(words: list[str], convert: Callable[[str], _Value | None]) -> list[_Value]:
    values = []
    for word in words:
        if (value := convert(word)) is None:
            break
        values.append(value)
    return values


class NamedFile(NamedTuple):
    """A path in a run file."""

    name: str  # with forward slashes
    role: str
    place: str  # the run file and the line

    def find(self, folder: Path) -> Path:
        """A name's accents may be stored otherwise on disk than in the run file."""
        spellings = (
            self.name,
            unicodedata.normalize("NFC", self.name),
            unicodedata.normalize("NFD", self.name),
            os.fsdecode(self.name.encode("latin-1", "replace")),
        )
        try:
            for spelling in spellings:
                if (folder / spelling).is_file():
                    return folder / spelling
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
        path = folder / self.name
        fault = "is not a file" if os.path.lexists(path) else "does not exist"
        raise FileNotFoundError(f"{self.place}: {self.role}, {path}, {fault}")


class _Line(NamedTuple):
    number: int
    text: str
    words: list[str]

    def is_data(self) -> bool:
        return bool(_leading(self.words[:1], as_number) or _leading(self.words[:1], as_logical))

    def is_only_data(self) -> bool:
        return all(as_number(w) is not None or as_logical(w) is not None for w in self.words)


class Records:
    """Reads captions and values in order. Empty lines and comments are passed over.

    `what` names a record for the messages, each of which gives the file and the line.
    """

    def __init__(self, path: Path, lines: list[str]) -> None:
        self._path = path
        self._total = len(lines)
        self._unread = enumerate(lines, 1)
        self._ahead: list[_Line] = []
        self.line = 0  # the number of the last one that was read

    @property
    def place(self) -> str:
        return f"{self._path}, line {self.line}"

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.place}: {message}")

    def _peek(self, skip: int = 0) -> _Line | None:
        while len(self._ahead) <= skip:
            if (found := next(self._unread, None)) is None:
                return None
            if words := words_of(found[1]):
                self._ahead.append(_Line(*found, words))
        return self._ahead[skip]

    def _take(self, what: str) -> _Line:
        if self._peek() is None:
            self.line = self._total
            raise self.error(f"the file ends before {what}")
        line = self._ahead.pop(0)
        self.line = line.number
        return line

    def has(self, skip: int) -> bool:
        return self._peek(skip) is not None

    def has_numbers(self, skip: int = 0) -> bool:
        """Whether the line that lies `skip` after the next starts with a number."""
        line = self._peek(skip)
        return line is not None and as_number(line.words[0]) is not None

    def has_logicals(self, skip: int = 0) -> bool:
        line = self._peek(skip)
        return line is not None and as_logical(line.words[0]) is not None

    def has_only_data(self, skip: int = 0) -> bool:
        line = self._peek(skip)
        return line is not None and line.is_only_data()

    def skip_line(self, what: str) -> None:
        self._take(what)

    def skip_to_caption(self, what: str) -> None:
        """Passes over lines of text, such as paths, up to the one before the next values."""
        while (line := self._peek(1)) and not line.is_data() and not self.has_only_data():
            self._take(what)

    def caption(self, what: str) -> Records:
        """An empty line or a comment may stand for the caption of values."""
        line = self._peek()
        if line is not None and line.is_only_data() and line.number > self.line + 1:
            return self
        if (line := self._take(what)).is_only_data():
            raise self.error(
                f"the caption of {what} should be here, not {quote(line.text)}. Check the count"
                " of lines in the record before it"
            )
        return self

    def _values(
        self, what: str, count: int, kind: str, convert: Callable[[str], _Value | None], spare: bool
    ) -> list[_Value]:
        line = self._take(what)
        values = _leading(line.words, convert)
        if len(values) < count or (len(values) > count and not spare):
            wanted = f"one {kind}" if count == 1 else f"{count} {kind}s"
            raise self.error(f"there should be {wanted} for {what}, not {quote(line.text)}")
        return values[:count]

    def logicals(self, what: str, count: int) -> tuple[bool, ...]:
        return tuple(self._values(what, count, "logical", as_logical, spare=False))

    def numbers(
        self,
        what: str,
        count: int,
        low: float = -math.inf,
        high: float = math.inf,
        *,
        spare: bool = False,
    ) -> tuple[float, ...]:
        """With `spare`, the line may hold more than are wanted."""
        values = self._values(what, count, "number", as_number, spare)
        for value in values:
            if not math.isfinite(value):
                raise self.error(f"a number of {what} is too large")
            if not low <= value <= high:
                allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise self.error(f"{what} must be {allowed}, not {value:g}")
        return tuple(values)

    def wholes(
        self, what: str, count: int, low: int, high: float = math.inf, *, spare: bool = False
    ) -> tuple[int, ...]:
        values = self.numbers(what, count, low, high, spare=spare)
        for value in values:
            if not value.is_integer():
                raise self.error(f"{what} must be whole, not {value:g}")
        return tuple(map(int, values))

    def whole(self, what: str, low: int, high: float = math.inf) -> int:
        return self.wholes(what, 1, low, high)[0]

    def optional_file(self, role: str) -> NamedFile | None:
        line = self._take(role)
        match = _PATH.match(line.text.strip()) if len(line.text) <= _LONGEST_PATH else None
        name = (match[2] or match[3]) if match else ""
        if not name or "\0" in name:
            raise self.error(f"{quote(line.text)} is not a path, for {role}")
        if name.lower() in _NO_FILE:
            return None
        return NamedFile(name.replace("\\", "/"), role, self.place)

    def file(self, role: str) -> NamedFile:
        if (named := self.optional_file(role)) is None:
            raise self.error(f"{role} must be named")
        return named
