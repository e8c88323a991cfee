"""The servers' log: one line for each event, on standard error."""

from __future__ import annotations

import contextlib
import os
import time
import traceback

from oarlock import DeviceError
from oarlock._output import describe_error
from oarlock.serve._errors import RequestError

_LONGEST_QUOTE = 200
_LONGEST_MESSAGE = 800  # gRPC drops an error whose escaped text passes 8 kB


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def quoted(text: str) -> str:
    """A client's text, which cannot break the line or command the terminal."""
    return repr(shortened(text, _LONGEST_QUOTE))


def log(message: str) -> None:
    # One write keeps the threads' lines apart. A log that cannot be written fails no request.
    line = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {message}\n"
    with contextlib.suppress(OSError):
        os.write(2, line.encode(errors="backslashreplace"))


def log_request(client: str, started: float, what: str, outcome: str) -> None:
    log(f"{client} {(time.monotonic() - started) * 1e3:.1f} ms {quoted(what)}: {outcome}")


def explain_failure(error: Exception) -> str:
    """What the client is told. A fault of the server's own leaves its traceback in the log."""
    if isinstance(error, (RequestError, DeviceError)):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "the server is out of memory"
    elif isinstance(error, OSError):
        message = f"the request failed: {error.strerror or error}"
    else:
        log("".join(traceback.format_exception(error)).rstrip())
        message = f"internal error: {describe_error(error)}"
    return shortened(message.encode(errors="replace").decode(), _LONGEST_MESSAGE)
