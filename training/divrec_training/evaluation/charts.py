"""Line charts as inline SVG."""

import math
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 360, 270
LEFT, RIGHT, TOP, BOTTOM = 60, 348, 28, 226


class Point(NamedTuple):
    x: float
    y: float
    label: str
    interval: Sequence[float] = ()
    """Of y."""


class Line(NamedTuple):
    colour: str
    points: list[Point]


def chart(title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> str:
    points = [point for line in lines for point in line.points]
    x_ticks, across = _axis([point.x for point in points], LEFT, RIGHT)
    y_ticks, up = _axis([y for point in points for y in (point.y, *point.interval)], BOTTOM, TOP)
    middle = (LEFT + RIGHT) / 2
    parts = [
        f'<text class="title" x="{middle}" y="14">{escape(title)}</text>',
        f'<text x="{middle}" y="{HEIGHT - 8}">{escape(x_label)}</text>',
        f'<text transform="translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)">{escape(y_label)}</text>',
    ]
    for tick in x_ticks:
        parts.append(f'<path class="grid" d="M{across(tick)} {TOP}V{BOTTOM}"/>')
        parts.append(f'<text x="{across(tick)}" y="{BOTTOM + 15}">{tick:.6g}</text>')
    for tick in y_ticks:
        parts.append(f'<path class="grid" d="M{LEFT} {up(tick)}H{RIGHT}"/>')
        parts.append(f'<text class="end" x="{LEFT - 5}" y="{up(tick) + 4}">{tick:.6g}</text>')
    for colour, line in lines:
        path = " ".join(f"{across(point.x)},{up(point.y)}" for point in line)
        parts.append(f'<g stroke="{colour}" fill="{colour}"><polyline points="{path}"/>')
        for x, y, label, interval in line:
            if interval:
                parts.append(f'<path class="interval" d="M{across(x)} {up(interval[0])}V{up(interval[1])}"/>')
            radius = 3.5 if len(line) < 20 else 1.5
            parts.append(
                f'<circle cx="{across(x)}" cy="{up(y)}" r="{radius}"><title>{escape(label)}</title></circle>'
            )
        parts.append("</g>")
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )


def _axis(values: list[float], start: int, end: int) -> tuple[list[float], Callable[[float], float]]:
    """Round ticks that enclose the values, and the map from a value to its place."""
    low, high = min(values), max(values)
    rough = (high - low or abs(high) or 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    first = math.floor(low / step)
    ticks = [step * at for at in range(first, max(math.ceil(high / step), first + 1) + 1)]
    return ticks, lambda value: round(start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)
