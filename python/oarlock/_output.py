"""Writing results."""

import contextlib
import errno
import json
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_finite(value), indent=indent)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def require_writable(path: Path, source: Path) -> None:
    """Raises now what writing would raise after the work, and protects the input."""
    if _is_stream(path):
        return
    folder = path.resolve().parent
    if path.is_dir():
        raise OSError(errno.EISDIR, "is a folder, not a file", str(path))
    if not folder.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist", str(path))
    if not os.access(folder, os.W_OK):
        raise OSError(errno.EACCES, "its folder cannot be written to", str(path))
    if path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"{path}: the output would replace the input")


def require_absent(path: Path) -> None:
    if path.exists() and not _is_stream(path):
        raise FileExistsError(errno.EEXIST, "it exists; --overwrite replaces it", str(path))


def replace_file(path: Path, content: str | bytes) -> None:
    """Writes a file so that a reader finds either the old content or all of the new."""
    data = content.encode() if isinstance(content, str) else content
    if _is_stream(path):
        path.write_bytes(data)
        return
    target = path.resolve()
    temporary = target.with_name(f".oarlock-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
