"""``oarlock phantom``: a test scan of known stiffness."""

from __future__ import annotations

import argparse
import shlex
from typing import Any

from oarlock._extras import require_extra
from oarlock.cli import _arguments, _exit


def _modulus(text: str) -> complex:
    try:
        return complex("".join(text.split()).replace("i", "j"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a modulus such as 2500+500i") from None


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "phantom",
        help="write an MR elastography test scan of known stiffness",
        description="Writes an MR elastography test scan of known stiffness: the exact motion when"
        " shear waves scatter from a sphere, with noise.",
        epilog="The exit status is 0 if the files were written, and 2 for bad input.",
        allow_abbrev=False,
    )

    def add(flag: str, meaning: str, **details: Any) -> None:
        default = details["default"]
        shown = " ".join(map(str, default)) if isinstance(default, list) else default
        parser.add_argument(flag, help=f"{meaning} (default: {shown})", **details)

    parser.add_argument("stem", metavar="STEM", help="how each path starts, as in STEM_disp.nii.gz")
    add("--shape", "voxels along each axis", metavar="N", type=int, nargs=3, default=[33, 33, 33])
    add("--voxel", "one size, or three", metavar="MM", type=float, nargs="+", default=[2])
    add("--frequency", "of the waves", metavar="HZ", type=float, default=50)
    add("--background", "its shear modulus", metavar="PA", type=_modulus, default="2500+500i")
    add("--inclusion", "the sphere's modulus", metavar="PA", type=_modulus, default="5000+1000i")
    add("--radius", "of the sphere, or 0 for none", metavar="MM", type=float, default=15)
    add("--outline", "of the mask", choices=("box", "ellipsoid"), default="box")
    add("--noise", "its RMS over that of the motion", metavar="R", type=float, default=0.02)
    add("--seed", "picks the waves and the noise", metavar="N", type=int, default=0)
    parser.add_argument(
        "--time-steps",
        metavar="N",
        type=int,
        help="also write wrapped phase images and a magnitude, for oarlock prepare",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace files of the same names")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    require_extra("elastography")
    from oarlock.elastography import make_phantom

    phantom = make_phantom(
        options.shape,
        [size / 1e3 for size in options.voxel],
        options.frequency,
        background=options.background,
        inclusion=options.inclusion,
        radius=options.radius / 1e3,
        outline=options.outline,
        noise=options.noise,
        seed=options.seed,
    )
    paths = phantom.save(options.stem, overwrite=options.overwrite, time_steps=options.time_steps)
    print("Wrote", ", ".join(map(_arguments.printable, paths)))
    for label, name in ((1, "background"), (2, "sphere")):
        for modulus in phantom.modulus[phantom.labels == label][:1]:
            print(
                f"Label {label}, the {name}: storage {modulus.real:g} Pa, loss {modulus.imag:g} Pa"
            )
    stem = _arguments.printable(options.stem)
    command = ["oarlock", "invert", f"{stem}_disp.nii.gz", "--labels", f"{stem}_labels.nii.gz"]
    print("To invert it:", shlex.join([*command, "--out", f"{stem}_maps"]))
    return _exit.SUCCESS
