"""What several commands do with their arguments."""

import argparse
import os
import sys

import oarlock


def thread_count(text: str) -> int:
    # The library checks the range of whatever fits its integer.
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of threads")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_threads(parser: argparse._ActionsContainer) -> None:
    meaning = "CPU threads (default: OARLOCK_NUM_THREADS, or else all)"
    parser.add_argument("--threads", metavar="N", type=thread_count, help=meaning)


def set_threads(options: argparse.Namespace) -> None:
    if options.threads is not None:
        oarlock.set_num_threads(options.threads)


def add_device(
    parser: argparse._ActionsContainer, default: str = "cpu", *, takes_several: bool = False
) -> None:
    """Adds --device and --threads. `default` describes what the command does with no device."""
    several = ", or several such as cuda:0,cuda:1" if takes_several else ""
    parser.add_argument(
        "--device",
        metavar="D",
        help=f"cpu, auto, a GPU such as cuda{several} (default: OARLOCK_DEVICE, or else {default})",
    )
    add_threads(parser)


def device_or_auto(options: argparse.Namespace) -> str | None:
    """For work that repays a GPU. None leaves the choice to the environment, if that makes one."""
    is_chosen = options.device is not None or os.environ.get("OARLOCK_DEVICE", "").strip()
    device: str | None = options.device if is_chosen else "auto"
    return device


def printable(path: object) -> str:
    """A path may hold bytes that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return str(path).encode(encoding, "backslashreplace").decode(encoding)
