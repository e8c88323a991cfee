"""The insertions and deletions since a table's files were written."""

from __future__ import annotations

import enum
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from oarlock.serve._log import log

_HEAD = struct.Struct("<IqQI")  # the kind, the first key, and the content's length and CRC-32
_HEAD_SUM = struct.Struct("<I")
_HEAD_BYTES = _HEAD.size + _HEAD_SUM.size


class Change(enum.IntEnum):
    INSERT = 1
    DELETE = 2


class Entry(NamedTuple):
    change: Change
    first_key: int
    content: bytes | memoryview


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = 0  # of the entries that are whole

    def recover(self) -> Iterator[Entry]:
        """Every whole entry. A last one that a crash left unfinished is cut off."""
        with self._path.open("r+b") as file:
            end = os.fstat(file.fileno()).st_size
            while entry := self._next(file, end):
                self.size = file.tell()
                yield entry
            if self.size < end:
                log(f"{self._path}: dropped an unfinished write of {end - self.size:,} bytes")
                file.truncate(self.size)
                os.fsync(file.fileno())

    def _next(self, file: BinaryIO, end: int) -> Entry | None:
        head, head_sum = file.read(_HEAD.size), file.read(_HEAD_SUM.size)
        if self.size + _HEAD_BYTES > end:
            return None
        if head_sum == _HEAD_SUM.pack(zlib.crc32(head)):
            change, first_key, length, content_sum = _HEAD.unpack(head)
            content = file.read(min(length, end))
            if len(content) == length and zlib.crc32(content) == content_sum:
                return Entry(Change(change), first_key, content)
        # A power cut can leave zeros. Anything else behind a bad entry was acknowledged.
        if file.read().strip(b"\0"):
            raise ValueError(f"its journal fails its checksum at byte {self.size:,}")
        return None

    def append(self, entry: Entry) -> None:
        """Returns once the entry is on the disk."""
        content = memoryview(entry.content).cast("B")
        head = _HEAD.pack(entry.change, entry.first_key, len(content), zlib.crc32(content))
        try:
            with self._path.open("r+b") as file:
                if file.seek(0, os.SEEK_END) != self.size:
                    file.truncate(file.seek(self.size))
                file.write(head + _HEAD_SUM.pack(zlib.crc32(head)))
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self._path, self.size)
            raise
        self.size += _HEAD_BYTES + len(content)
