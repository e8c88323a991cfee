"""Draws the README's pictures into docs/images.

The bar charts show the figures in charts.json, which are those of docs/performance.md.
"""

import argparse
import json
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from oarlock import elastography

_FIGURES = Path(__file__).resolve().with_suffix(".json")
_IMAGES = _FIGURES.parents[1] / "docs" / "images"
_OURS, _PEER = "#1f6fb2", "#a9b0b7"
_WIDTH = 8.4  # inches

# Text stays text, and the same figures give the same bytes.
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "oarlock", "font.size": 9})
matplotlib.rcParams["font.sans-serif"] = ["DejaVu Sans", "Helvetica", "Arial"]


def draw_bars(title: str, panels: dict[str, dict[str, float]], path: Path) -> None:
    """Each panel has its own scale, from 0. One that lacks a contender leaves its row empty."""
    names = list(dict.fromkeys(name for bars in panels.values() for name in bars))
    figure = Figure((_WIDTH, 0.7 + 0.27 * len(names)), layout="constrained")
    figure.suptitle(title, fontweight="bold", fontsize="medium")
    row_of_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (panel, bars) in zip(row_of_axes, panels.items(), strict=True):
        drawn = axes.barh(
            [names.index(name) for name in bars],
            list(bars.values()),
            color=[_OURS if name.startswith("oarlock") else _PEER for name in bars],
        )
        axes.bar_label(drawn, [f"{value:,g}" for value in bars.values()], padding=3)
        axes.set_title(panel, loc="left", fontsize="medium")
        axes.set(xticks=[], xlim=(0, 1.3 * max(bars.values())), ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_phantom(path: Path) -> None:
    """Inverts the default phantom with the default settings, and shows its middle slice."""
    phantom = elastography.make_phantom()
    maps = elastography.invert(phantom.scan, phantom.mask)
    for label, region in ((1, "background"), (2, "sphere")):
        inside = phantom.labels == label
        found, true = np.median(maps.storage_modulus[inside]), phantom.modulus[inside][0].real
        print(f"{region}: a median storage modulus of {found:.0f} Pa, for {true:.0f}")

    middle = np.s_[:, :, phantom.mask.shape[2] // 2]
    motion = 1e6 * phantom.scan.displacement[middle][..., 2].real
    figure = Figure((_WIDTH, 2.5), layout="constrained")
    waves, truth, recovered = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    reach = np.abs(motion).max()
    shown = waves.imshow(motion.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    waves.set_title("Waves, with 2% noise")
    figure.colorbar(shown, ax=waves, label="motion, µm")
    for axes, title, modulus in (
        (truth, "Truth", phantom.modulus.real),
        (recovered, "Recovered", maps.storage_modulus),
    ):
        shown = axes.imshow(modulus[middle].T / 1000, vmin=0, vmax=6)
        axes.set_title(title)
    figure.colorbar(shown, ax=recovered, label="storage modulus, kPa")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--phantom", action="store_true", help="also invert a phantom, which takes about a minute"
    )
    options = parser.parse_args()
    for name, chart in json.loads(_FIGURES.read_text(encoding="utf-8")).items():
        draw_bars(chart["title"], chart["panels"], _IMAGES / f"{name}.svg")
    if options.phantom:
        draw_phantom(_IMAGES / "elastography.png")


if __name__ == "__main__":
    main()
