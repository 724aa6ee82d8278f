"""Draws the charts of docs/accuracy.md from its tables: python -m benchmarks.chart"""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"shipped": "#1f64b5", "redrawn": "#8fb8e6", "best baseline": "#c98a1b"}


def table(heading: str) -> list[dict[str, str]]:
    """The rows of the table whose first column has this heading."""
    text = (DOCS / "accuracy.md").read_text().replace("*", "").replace("`", "")
    lines = text[text.index(f"| {heading} |") :].split("\n\n")[0].splitlines()
    columns, _, *rows = (line.strip("| ").split(" | ") for line in lines)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def save(figure: Any, axes: Any, name: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / name, metadata={"Date": None, "Creator": None})


def draw_accuracy() -> None:
    rows = table("suite")
    figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    groups = np.arange(len(rows))
    for n, (column, colour) in enumerate(COLOURS.items()):
        ac1 = [float(row[column].split()[0]) for row in rows]
        axes.bar(groups + 0.27 * (n - 1), ac1, 0.25, label=column, color=colour)
    names = [row["suite"].split()[0].replace("-", "-\n") for row in rows]
    axes.set(xticks=groups, xticklabels=names, ylabel="AC@1", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    save(figure, axes, "accuracy.svg")


def draw_calibration() -> None:
    rows = table("probability")
    said, right, count = (
        np.array([float(row[c]) for row in rows]) for c in ("mean", "right", "incidents")
    )
    figure, axes = plt.subplots(figsize=(4.2, 3.8), layout="constrained")
    axes.plot([0, 1], [0, 1], color="#c9ced6", zorder=0)
    axes.scatter(said, right, 20 + 2 * count, COLOURS["shipped"], clip_on=False)
    for x, y, n in zip(said, right, count, strict=True):
        axes.annotate(
            f"{n:.0f}",
            (x, y),
            (-8 - n / 30, 0),
            textcoords="offset points",
            ha="right",
            va="center",
        )
    axes.set(
        xlabel="probability of the first suspect",
        ylabel="share that was right",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    save(figure, axes, "calibration.svg")


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "blamerank"})
    draw_accuracy()
    draw_calibration()
