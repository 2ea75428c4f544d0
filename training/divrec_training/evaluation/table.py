"""An evaluation as tables for the terminal."""

from typing import Any

import click

from divrec_training.evaluation.results import (
    COLUMNS,
    NO_FIGURES,
    USUAL_LENGTHS,
    by_length,
    figure,
    margin,
    placement_lines,
    provenance,
)

HEADLINE = ("recall", "coverage")
SHORT_METHODS = (("divrec", 0.5), ("divrec", 0.0), ("MF-BPR", 0.0), ("popularity", 0.0))


def print_table(metrics: dict[str, Any], short: bool) -> None:
    """Every figure of every row; or, if `short`, the few that say whether the model beats the simple ones."""
    if not metrics["results"]:
        click.echo(NO_FIGURES)
        return
    for sentence in provenance(metrics):
        click.echo("".join(letter if letter.isprintable() else " " for letter in sentence))
    for k, rows in by_length(metrics["results"]).items():
        if not short:
            _print(k, rows, tuple(COLUMNS))
        elif k in USUAL_LENGTHS:
            _print(k, [row for row in rows if (row["method"], row["diversity"]) in SHORT_METHODS], HEADLINE)
    if placements := metrics.get("placements"):
        _print_lines(placement_lines(placements))


def _print(k: int, rows: list[dict[str, Any]], metrics: tuple[str, ...]) -> None:
    lines = [[f"k = {k}", "Diversity", *(COLUMNS[metric][0] for metric in metrics)]]
    for row in rows:
        cells = [
            figure(row, metric) + (margin(row, metric) if metric in HEADLINE else "") for metric in metrics
        ]
        lines.append([row["method"], f"{row['diversity']:.2f}", *cells])
    _print_lines(lines)


def _print_lines(lines: list[list[str]]) -> None:
    """Padded by hand, as a table fitted to a narrow terminal or a pipe would cut digits off."""
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    heading, *body = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in lines)
    click.echo("\n".join(["", click.style(heading, bold=True), *body]))
