"""The look that all plots share, and how a plot gets into a page."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

INK, MUTED, RULE = "#1c2430", "#667085", "#e4e7ec"
# Okabe and Ito's colours, which readers with colour blindness tell apart, and two darker ones.
COLOURS = (
    *("#0b6bb1", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#5b3f9e", "#7a5c2e", "#1c2430"),
)
GUIDE: dict[str, Any] = {"color": "#98a2b3", "linewidth": 1, "linestyle": (0, (3, 3)), "zorder": 1}

_THEMED = {
    INK: "ink",
    MUTED: "muted",
    RULE: "rule",
    "#eef0f3": "grid",
    "#0b6bb1": "blue",
    "#5b3f9e": "purple",
    "#7a5c2e": "brown",
}
_CHINESE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC"),
    *("Hiragino Sans GB", "Microsoft YaHei", "WenQuanYi Zen Hei", "SimHei"),
)
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "grid.color": "#eef0f3",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "steelyard",
    "text.color": INK,
    # A label such as "$5 to $10" is no formula.
    "text.parse_math": False,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.color": RULE,
    "ytick.labelcolor": MUTED,
}


@functools.cache
def fonts() -> list[str]:
    """Matplotlib's own font, then an installed one that has Chinese characters."""
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]]


@contextmanager
def house_style() -> Iterator[None]:
    """Figures made and drawn inside take the style; the user's own settings return after."""
    with mpl.rc_context({**_STYLE, "font.family": fonts()}):
        yield


def svg(draw: Callable[[Axes], object], size: tuple[float, float] = (3.5, 3.2)) -> Markup:
    """What ``draw`` puts on new axes, as markup that scales with the page."""
    with house_style():
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.add_subplot())
        return figure_svg(figure)


def themed(css: str) -> str:
    """With the page's variables for the colours that change in dark mode."""
    return re.sub("|".join(_THEMED), lambda it: f"var(--{_THEMED[it[0]]},{it[0]})", css)


def figure_svg(figure: Figure) -> Markup:
    stream = io.StringIO()
    with house_style():
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(stream, format="svg", transparent=True, metadata=metadata)
    found = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', stream.getvalue(), re.DOTALL)
    assert found is not None
    # Matplotlib has escaped the text. Its groups' names would repeat from plot to plot.
    body = re.sub(r'<g id="[^"]*"', "<g", found[2])
    body = re.sub(r"(?<=\d\.\d\d)\d+(?=[ \n])(?![^<>]*<\/text>)", "", body)
    body = re.sub(r"<[^>]*>", lambda tag: themed(tag[0]), body)
    return Markup(f'<svg class="plot" role="img" {found[1]}>{body}')
