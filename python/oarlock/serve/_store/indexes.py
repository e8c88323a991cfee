"""A table's indexes. Their files only save time: each can be made again from the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oarlock import vectors
from oarlock.serve._log import log
from oarlock.serve._store.catalog import IndexRecord, new_name
from oarlock.serve._store.segments import Keys, Rows
from oarlock.vectors._calls import DeviceLike
from oarlock.vectors._search_inputs import Progress

METHODS: dict[str, type[vectors.Index]] = {
    "hnsw": vectors.GraphIndex,
    "ivfflat": vectors.IvfIndex,
    "flat": vectors.FlatIndex,
}


def index_path(directory: Path, record: IndexRecord) -> Path:
    return directory / f"{record.file}.index"


@dataclass(frozen=True)
class TableIndex:
    record: IndexRecord
    index: vectors.Index

    @classmethod
    def build(
        cls, record: IndexRecord, rows: Rows, device: DeviceLike, progress: Progress
    ) -> TableIndex:
        dimension = rows.schema.field(record.column).type.list_size
        built = cls(record, METHODS[record.method](dimension, record.metric, device))
        built.add(rows, 0, progress)
        return built

    @classmethod
    def load(
        cls, record: IndexRecord, directory: Path, rows: Rows, deleted: Keys, device: DeviceLike
    ) -> TableIndex | None:
        """Brings the file up to date with the journal. None if it is lost or damaged."""
        try:
            loaded = cls(record, vectors.load(index_path(directory, record), device))
            loaded.index.remove(deleted)
            loaded.add(rows, record.end_key, None)
            if len(loaded.index) != len(rows):
                raise ValueError(f"it has {len(loaded.index):,} rows of {len(rows):,}")
        except (ValueError, FileNotFoundError) as error:
            log(f"building the index {record.name} again: {error}")
            return None
        return loaded

    def add(self, rows: Rows, first_key: int, progress: Progress | None) -> None:
        """Adds those from that key on, in one call, which is quickest and all or nothing."""
        parts = list(rows.vectors(self.record.column, first_key))
        if len(parts) > 1:
            keys, matrices = zip(*parts, strict=True)
            parts = [(np.concatenate(keys), np.concatenate(matrices))]
        for ids, matrix in parts:
            self.index.add(matrix, ids, progress=progress)

    def saved(self, directory: Path, end_key: int) -> TableIndex:
        record = replace(self.record, file=new_name(), end_key=end_key)
        self.index.save(index_path(directory, record))
        return TableIndex(record, self.index)
