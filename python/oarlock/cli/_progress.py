"""The progress of every command, with the time left, on standard error."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO, cast

_SECONDS_BETWEEN_FRAMES = 0.2
_LEAST_SECONDS_BETWEEN_LINES = 1
_SECONDS_BETWEEN_LINES = 10
_BAR_WIDTH = 24
_USUAL_COLUMNS = 80


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class Pace:
    """Measures from the first report, since a resumed run does not start at 0."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._first: tuple[float, float] | None = None

    def describe(self, fraction: float) -> str:
        self._first = self._first or (self._now(), fraction)
        elapsed, done = self._now() - self._first[0], fraction - self._first[1]
        if fraction >= 1:
            return f"done in {_clock(elapsed)}"
        if done <= 0 or (done < 0.02 and elapsed < _SECONDS_BETWEEN_LINES):
            return "estimating the time left"
        return f"{_clock(elapsed * (1 - fraction) / done)} left"


class _Log:
    """A line for each tenth of a step, and for each hundredth if those are slow."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def is_due(self, seconds: float, percent_before: int, percent: int) -> bool:
        if percent // 10 > percent_before // 10:
            return seconds >= _LEAST_SECONDS_BETWEEN_LINES
        return percent != percent_before and seconds >= _SECONDS_BETWEEN_LINES

    def show(self, step: str, percent: int, status: str) -> None:
        print(f"{step} {percent:3}%, {status}", file=self._stream, flush=True)


class _Terminal:
    """One line that is drawn over. It stands in for the stream, to make room for other text."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn_width = 0
        is_unicode = "utf" in (stream.encoding or "").lower()
        self._full, self._empty = ("━", "·") if is_unicode else ("#", ".")

    def is_due(self, seconds: float, percent_before: int, percent: int) -> bool:
        return seconds >= _SECONDS_BETWEEN_FRAMES

    def show(self, step: str, percent: int, status: str) -> None:
        bar = (self._full * (percent * _BAR_WIDTH // 100)).ljust(_BAR_WIDTH, self._empty)
        # A line that wraps cannot be drawn over.
        line = f"{step} {bar} {percent:3}% {status}"[: self._columns() - 1]
        is_final = percent == 100
        self._stream.write(f"\r{line:{self._drawn_width}}" + ("\n" if is_final else ""))
        self._stream.flush()
        self._drawn_width = 0 if is_final else len(line)

    def erase(self) -> None:
        if self._drawn_width:
            self._stream.write(f"\r{'':{self._drawn_width}}\r")
            self._stream.flush()
            self._drawn_width = 0

    def write(self, text: str) -> int:
        self.erase()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or _USUAL_COLUMNS
        except OSError:
            return _USUAL_COLUMNS


class _Steps:
    """Shows the start and the end of each step, and between them what the display has room for."""

    def __init__(self, display: _Log | _Terminal, now: Callable[[], float]) -> None:
        self._display = display
        self._now = now
        self._pace = Pace(now)
        self._step = ""
        self._shown_percent = 0
        self._shown_at = now()

    def report(self, step: str, fraction: float) -> None:
        fraction = min(fraction, 1) if fraction > 0 else 0  # A step with no work reports NaN.
        percent = int(100 * fraction)
        was_done = self._shown_percent == 100
        if step != self._step or (was_done and percent < 100):
            self._step, self._pace = step, Pace(self._now)
        elif was_done or (percent < 100 and not self._is_due(percent)):
            return
        self._display.show(step[:1].upper() + step[1:], percent, self._pace.describe(fraction))
        self._shown_percent, self._shown_at = percent, self._now()

    def _is_due(self, percent: int) -> bool:
        return self._display.is_due(self._now() - self._shown_at, self._shown_percent, percent)


@contextlib.contextmanager
def showing_stages(
    now: Callable[[], float] = time.monotonic,
) -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes the name of a step and the fraction of it that is done."""
    if not sys.stderr.isatty():
        yield _Steps(_Log(sys.stderr), now).report
        return
    terminal = _Terminal(sys.stderr)
    try:
        with contextlib.redirect_stderr(cast(TextIO, terminal)):
            yield _Steps(terminal, now).report
    finally:
        terminal.erase()
