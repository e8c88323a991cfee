"""The warnings and errors of every command, each a line on standard error."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator


def print_error(message: str) -> None:
    print(f"oarlock: error: {message}", file=sys.stderr)


def warn(messages: Iterable[object]) -> None:
    for message in messages:
        print(f"oarlock: warning: {message}", file=sys.stderr)


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Python would show each warning with the file and the line of code that it came from."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn([message])
        yield
