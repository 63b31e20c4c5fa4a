"""The report's pieces of HTML and SVG. All text that passes through here is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *content: object, **attributes: object) -> Markup:
    """An element. `class_` stands for `class`, and `_` in another attribute's name for `-`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    inner = "".join(part if isinstance(part, Markup) else escape(str(part)) for part in content)
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "figures") -> Markup:
    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", head, *body, class_=kind)


def bar(value: float, most: float, label: str, kind: str = "after") -> Markup:
    width = f"width:{10 * value / (most or 1):.2f}em"
    return tag("span", tag("span", class_=f"bar {kind}", style=width), label, class_="measure")


def heat_map(shares: np.ndarray) -> Markup:
    """Percentages, by left context down and right context across."""

    def cell(share: float) -> Markup:
        colour = f"background:rgba(31,119,180,{0.7 * share / (shares.max() or 1):.2f})"
        return tag("span", f"{share:.1f}%", class_="heat", style=colour)

    rows = ([f"left {left}", *map(cell, row)] for left, row in enumerate(shares.tolist()))
    return table(["", *(f"right {right}" for right in range(len(shares)))], rows)


def curve(xs: Sequence[float], ys: Sequence[float], marked: float) -> Markup:
    """A line over 0 ≤ x ≤ 1, with a rule at `marked`."""
    low, high = min(ys) - 0.1, max(ys) + 0.1

    def place(x: float, y: float) -> tuple[float, float]:
        return round(50 + 400 * x, 1), round(170 - 160 * (y - low) / (high - low), 1)

    points, rule = list(map(place, xs, ys, strict=True)), place(marked, low)[0]
    levels = np.linspace(low, high, 4).tolist()
    return tag(
        "svg",
        *(tag("path", d=f"M50 {place(0, y)[1]}h400", class_="grid") for y in levels),
        *(tag("text", f"{y:.1f}", x=42, y=place(0, y)[1] + 4, text_anchor="end") for y in levels),
        *(tag("text", f"{x:g}", x=place(x, 0)[0], y=190, text_anchor="middle") for x in xs[::2]),
        tag("path", d=f"M{rule} 10v160", class_="rule"),
        tag("polyline", points=" ".join(f"{x},{y}" for x, y in points)),
        viewBox="0 0 470 200",
        role="img",
        aria_label="Word error rate against λ",
    )
