"""The ``oarlock`` command. A command imports its workload only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence

import oarlock
from oarlock._extras import MissingExtraError
from oarlock._output import describe_error
from oarlock.cli import _devices, _exit, _index, _invert, _phantom, _prepare, _serve, _solve, _study

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    parser = argparse.ArgumentParser(prog="oarlock", description="Fast numerical solvers.")
    parser.add_argument("--version", action="version", version=f"oarlock {oarlock.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _devices.add_command(commands)
    _index.add_command(commands)
    _invert.add_command(commands)
    _phantom.add_command(commands)
    _prepare.add_command(commands)
    _serve.add_command(commands)
    _solve.add_command(commands)
    _study.add_command(commands)
    options = parser.parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("oarlock: interrupted", file=sys.stderr)
        return _exit.INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, and Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _exit.BROKEN_PIPE
    except MemoryError:
        print("oarlock: error: out of memory", file=sys.stderr)
        return _exit.NOT_SOLVED
    except (OSError, ValueError, MissingExtraError, oarlock.DeviceError) as error:
        print(f"oarlock: error: {describe_error(error)}", file=sys.stderr)
        return _exit.BAD_INPUT
    return status
