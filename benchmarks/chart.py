"""Draw docs/images/speed.png from the table under "## Speed" in docs/benchmarks.md.

Run ``python -m benchmarks.chart`` after changing that table.
"""

import re
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
FASTER, SLOWER = "#2a6fb0", "#d9822b"


def comparisons(page):
    """The work, peer and ratio of each row in the section's first table."""
    section = re.search(r"^## Speed\n(.*?)(?=^## |\Z)", page, re.DOTALL | re.MULTILINE)
    table = section and re.search(r"(^\|.*\n?)+", section[1], re.MULTILINE)
    if not table:
        raise ValueError('There is no table under "## Speed".')
    rows = []
    for line in table[0].splitlines()[2:]:
        cells = [cell.strip() for cell in re.sub(r"[`*]", "", line).strip().split("|")[1:-1]]
        if len(cells) != 5 or not re.fullmatch(r"[\d,]+(\.\d+)?x", cells[4]):
            raise ValueError(f"Expected five cells that end in a ratio such as 3.4x: {line}")
        rows.append((cells[0], cells[2], float(cells[4][:-1].replace(",", ""))))
    return rows


def draw(rows):
    """Bars start at 1x. The background is opaque, so that dark pages do not hide the text."""
    rows = sorted(rows, key=lambda row: row[2])
    ratios = [ratio for _, _, ratio in rows]
    figure = Figure((10, 1 + 0.42 * len(rows)), facecolor="white", layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        range(len(rows)),
        [ratio - 1 for ratio in ratios],
        left=1,
        height=0.65,
        color=[FASTER if ratio >= 1 else SLOWER for ratio in ratios],
        tick_label=[textwrap.fill(f"{work}, against {peer}", 62) for work, peer, _ in rows],
    )
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=4)
    axes.axvline(1, color="#333333", linewidth=1)
    axes.set(xscale="log", xlim=(min(1, *ratios) / 2.5, max(1, *ratios) * 2.5))
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.set_xlabel("The peer's time over steelyard's. Left of 1x, the peer is faster.")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "right", "top"]].set_visible(False)
    return figure


if __name__ == "__main__":
    page = (DOCS / "benchmarks.md").read_text("utf-8")
    draw(comparisons(page)).savefig(DOCS / "images" / "speed.png", dpi=130)
