"""Runs clang-tidy on the given C++ files, those of a target joined into one unit.

Most of clang-tidy's time goes to the libraries' headers, which a joined unit reads once. A unit
that fails is halved until single files are judged, so that a report has the true places.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUILD = Path("build")
FLAGS = [
    "-DHWY_COMPILE_ONLY_STATIC",  # other SIMD targets compile the same lines again
    "-Wreserved-identifier",  # does the work of the slowest of clang-tidy's checks
    "-Wno-unknown-warning-option",
    "-fno-caret-diagnostics",
]


@dataclass
class Unit:
    files: list[Path]
    flags: list[str]


def flags_of(command: str) -> list[str]:
    """Those that change what the source means."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std", "-W"))]


def group(files: list[Path]) -> list[Unit]:
    """Files that the build compiles alone stay alone. The largest unit comes first."""
    flags: dict[Path, tuple[str, ...]] = {}
    joinable: set[Path] = set()
    for entry in json.loads((BUILD / "dev" / "compile_commands.json").read_text()):
        sources = [Path(entry["file"]).resolve()]
        if sources[0].parent.name == "Unity":
            included = re.findall(r'#include "(.*)"', sources[0].read_text())
            sources = [Path(name).resolve() for name in included]
            joinable.update(sources)
        flags.update(dict.fromkeys(sources, tuple(flags_of(entry["command"]))))
    groups: dict[tuple[tuple[str, ...], Path | None], list[Path]] = defaultdict(list)
    for file in files:
        groups[flags[file.resolve()], None if file.resolve() in joinable else file].append(file)
    units = [Unit(members, list(common)) for (common, _), members in groups.items()]
    return sorted(units, key=lambda unit: -sum(file.stat().st_size for file in unit.files))


def tidy(file: Path, flags: list[str]) -> subprocess.CompletedProcess[str]:
    command = ["clang-tidy", "--quiet", str(file), "--", *flags, *FLAGS]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def check(unit: Unit) -> bool:
    if len(unit.files) == 1:
        result = tidy(unit.files[0], unit.flags)
        print(result.stdout if result.returncode != 0 else "", end="", flush=True)
        return result.returncode == 0

    joined = BUILD / "lint" / "-".join(unit.files[0].parts)
    joined.write_text("".join(file.read_text() for file in unit.files))
    folders = sorted({f"-iquote{file.parent}" for file in unit.files})
    result = tidy(joined, [*unit.flags, *folders])
    if result.returncode == 0:
        return True
    cause = next((line for line in result.stdout.splitlines() if "error:" in line), "")
    print(f"tidy: halving a unit of {len(unit.files)} files, after {cause}", flush=True)
    middle = len(unit.files) // 2
    first, second = (Unit(half, unit.flags) for half in (unit.files[:middle], unit.files[middle:]))
    return check(first) & check(second)


def main() -> int:
    (BUILD / "lint").mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, group([Path(name) for name in sys.argv[1:]])))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
