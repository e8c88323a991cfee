"""What a request may use, and when it must give up."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from oarlock.serve._errors import ForbiddenError, RequestError, StoppedError
from oarlock.serve._log import log

_SECONDS_BETWEEN_REPORTS = 5.0


@dataclass(frozen=True)
class Limits:
    most_bytes: float  # of one request's rows or parameters, and of one result
    most_k: int
    most_seconds: float

    def require_size(self, size: float, what: str) -> None:
        if size > self.most_bytes:
            raise RequestError(
                f"{what} is larger than the limit of {self.most_bytes / 2**20:g} MiB (--max-mb)"
            )


@dataclass
class Session:
    """One client's rights and settings."""

    writable: frozenset[str] | None = None  # schemas, in lower case; None is all
    search_path: tuple[str, ...] = ("default",)
    efforts: dict[str, int] = field(default_factory=dict)  # by the setting's name
    uses_index: bool = True

    def require_writable(self, schema: str) -> None:
        if self.writable is not None and schema.lower() not in self.writable:
            allowed = ", ".join(sorted(self.writable)) or "none"
            raise ForbiddenError(
                f"the schema {schema!r} is read-only. Writable schemas: {allowed}"
                " (--readwrite-schemas)"
            )


@dataclass
class Request:
    limits: Limits
    session: Session
    stopping: threading.Event
    is_abandoned: Callable[[], bool] = lambda: False
    started: float = field(default_factory=time.monotonic)
    _reported: float = 0.0

    def reason_to_stop(self, is_timed: bool = True) -> str | None:
        if self.stopping.is_set():
            return "the server is stopping"
        if self.is_abandoned():
            return "the client has cancelled the request"
        if is_timed and time.monotonic() - self.started > self.limits.most_seconds:
            return f"the query passed the limit of {self.limits.most_seconds:g} s (--timeout)"
        return None

    def check(self, stage: str = "", share: float = 0.0) -> None:
        """Raises if a query should give up. It fits the ``progress`` of a search."""
        if reason := self.reason_to_stop():
            raise StoppedError(reason)

    def report(self, stage: str, share: float) -> None:
        """The ``progress`` of a write, which has no time limit."""
        if reason := self.reason_to_stop(is_timed=False):
            raise StoppedError(reason)
        if time.monotonic() - max(self._reported, self.started) > _SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            log(f"{stage}: {share:.0%}")
