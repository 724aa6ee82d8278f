"""Draws the chart of docs/accuracy.md from its first table: python -m benchmarks.chart"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = {
    "default": "#1f64b5",
    "default, constants held out": "#8fb8e6",
    "N-sigma of fse-baro": "#c98a1b",
    "BARO": "#7a8594",
    "paper": "#c9ced6",
}


def main() -> None:
    lines = (DOCS / "accuracy.md").read_text().replace("*", "").replace("`", "").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
    table = {row[0]: row[1:] for row in rows}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "blamerank"})
    figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    groups = np.arange(len(table["method"]))
    for n, (method, colour) in enumerate(SHOWN.items()):
        ac1 = [float(cell.split(" / ")[0]) for cell in table[method]]
        axes.bar(groups + 0.17 * (n - 2), ac1, 0.16, label=method, color=colour)
    axes.set(xticks=groups, xticklabels=table["method"], ylabel="AC@1", ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(SHOWN), frameon=False, fontsize=9)
    figure.savefig(DOCS / "images" / "accuracy.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
