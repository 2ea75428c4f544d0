"""An evaluation as one HTML page that needs no script and no other file."""

from collections.abc import Iterator
from html import escape
from typing import Any

from divrec_training.evaluation.charts import Line, Point, chart
from divrec_training.evaluation.results import (
    COLUMNS,
    NO_FIGURES,
    by_length,
    figure,
    margin,
    placement_lines,
    provenance,
)

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "divrec": "#0072b2",
    "MMR": "#e69f00",
    "DPP": "#009e73",
    "DUM": "#cc79a7",
    "MF-BPR": "#d55e00",
    "popularity": "#666666",
}
PARTS = {"dgcn": "DGCN", "generator": "PD-GAN"}
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1140px; margin: 2em auto; padding: 0 1em }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 1em }
.legend b { margin-right: 1.2em; white-space: nowrap }
.wide { overflow-x: auto }
svg text { font-size: 11px; text-anchor: middle; fill: #444 }
svg .title { font-size: 13px; font-weight: 600; fill: #1b1f24 }
svg .end { text-anchor: end }
svg .grid { stroke: #e3e6ea }
svg .interval { opacity: .4 }
svg polyline { fill: none; stroke-width: 1.8 }
table { border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .5em; text-align: right; white-space: nowrap; border-bottom: 1px solid #e3e6ea }
th:first-child { text-align: left }
tr.default { background: #e8f2fa }
small { color: #666 }
"""


def report(evaluation: dict[str, Any]) -> str:
    title = escape(f"Evaluation of model {evaluation['version']}")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>\n"
        + "\n".join([*_results(evaluation), *_training(evaluation["training"])])
        + "</html>\n"
    )


def _results(evaluation: dict[str, Any]) -> Iterator[str]:
    if not (groups := by_length(evaluation["results"])):
        yield f"<p>{NO_FIGURES}</p>"
        return
    yield f"<p>{escape(' '.join(provenance(evaluation)))}</p>"
    yield "<h2>Accuracy against diversity</h2>"
    yield (
        "<p>Up and to the right is better. A line follows a method as its diversity setting rises;"
        " MMR, DPP and DUM re-rank divrec's own candidates. Bars are 95% intervals.</p>"
    )
    keys = (f'<b style="color: {colour}">● {name}</b>' for name, colour in COLOURS.items())
    yield f'<p class="legend">{" ".join(keys)}</p>'
    yield f'<div class="charts">{"".join(_trade_off(k, rows) for k, rows in groups.items())}</div>'
    for k, rows in groups.items():
        yield f'<h2>Lists of {k}</h2><div class="wide"><table>{"".join(_table_rows(rows))}</table></div>'
    if placements := evaluation.get("placements"):
        heading, *lines = (map(escape, line) for line in placement_lines(placements))
        body = "".join(f"<tr><th>{'<td>'.join(line)}" for line in lines)
        yield "<h2>Other placements</h2>"
        yield f'<div class="wide"><table><tr><th>{"<th>".join(heading)}{body}</table></div>'


def _trade_off(k: int, rows: list[dict[str, Any]]) -> str:
    def point(row: dict[str, Any]) -> Point:
        label = f"{row['method']} at {row['diversity']:g}: recall {figure(row, 'recall')}"
        return Point(row["coverage"], row["recall"], label, row["intervals"]["recall"])

    lines = [
        Line(colour, [point(row) for row in rows if row["method"] == name])
        for name, colour in COLOURS.items()
    ]
    return chart(f"Lists of {k}", "categories in a list", "recall", lines[::-1])


def _table_rows(rows: list[dict[str, Any]]) -> Iterator[str]:
    yield "<tr><th>Method<th>Diversity" + "".join(f"<th>{heading}" for heading, _ in COLUMNS.values())
    for row in rows:
        mark = ' class="default"' if (row["method"], row["diversity"]) == ("divrec", 0.5) else ""
        cells = "".join(
            f"<td>{figure(row, metric)}<small>{margin(row, metric)}</small>" for metric in COLUMNS
        )
        yield f"<tr{mark}><th>{escape(row['method'])}<td>{row['diversity']:.2f}{cells}"


def _training(curves: dict[str, list[dict[str, float]]]) -> Iterator[str]:
    yield "<h2>Training</h2><p>Recall, precision and coverage are those of the tuning users.</p>"
    yield '<div class="charts">'
    for part, curve in curves.items():
        for name in dict.fromkeys(name for epoch in curve for name in epoch if name != "epoch"):
            points = [
                Point(epoch["epoch"], epoch[name], f"{epoch[name]:.4g}") for epoch in curve if name in epoch
            ]
            label = name.replace("_", " ")
            yield chart(
                f"{PARTS.get(part, part)}: {label}", "epoch", label, [Line(COLOURS["divrec"], points)]
            )
    yield "</div>"
