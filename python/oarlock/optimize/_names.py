"""Blocks as attributes of their core and model."""

from typing import Any


class Named:
    """Serves the objects that were added with ``name=``."""

    _names: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        names = vars(self).get("_names", {})
        if name not in names:
            raise AttributeError(f"{type(self).__name__!r} has no attribute {name!r}")
        return names[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._names]
