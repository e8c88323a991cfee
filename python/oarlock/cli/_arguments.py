"""What several commands do with their arguments."""

import argparse
import sys


def thread_count(text: str) -> int:
    # The library checks the range of whatever fits its integer.
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of threads")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def printable(path: object) -> str:
    """A path may hold bytes that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return str(path).encode(encoding, "backslashreplace").decode(encoding)
