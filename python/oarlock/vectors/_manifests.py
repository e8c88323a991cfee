"""The JSON file that says what a saved folder holds. It names its format and its version."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from oarlock._output import replace_file

T = TypeVar("T")


@dataclass(frozen=True)
class ManifestFormat:
    name: str
    version: int

    def write(self, path: Path, **content: object) -> None:
        head = {"format": self.name, "version": self.version}
        replace_file(path, json.dumps(head | content, indent=1))

    def read(self, path: Path, parse: Callable[[dict[str, Any]], T]) -> T:
        """What `parse` raises over a missing or a wrong entry is reported as damage."""
        try:
            content = json.loads(path.read_bytes())
            if content["format"] != self.name:
                raise ValueError(f"its format is {content['format']!r}")
            if content["version"] == self.version:
                return parse(content)
        except (ValueError, KeyError, TypeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: it is damaged, or is not oarlock's: {reason}") from None
        raise ValueError(
            f"{path}: the folder has format version {content['version']!r}, but this release of"
            f" oarlock reads version {self.version}"
        )
