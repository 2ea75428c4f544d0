"""The flags that say where the data is and how to read it."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from divrec_training.data.options import DataOptions


def _event_weights(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> tuple[tuple[str, float], ...]:
    weights = []
    for pair in (pair for value in values for pair in value.split(",")):
        name, _, number = pair.rpartition("=")
        if not name or not re.fullmatch(r"\s*(\d{1,6}(\.\d*)?|\.\d+)\s*", number):
            raise click.BadParameter(f"{pair!r} is not TYPE=WEIGHT with a weight of 0 or more, as in buy=2")
        weights.append((name, float(number)))
    return tuple(weights)


def _column(role: str, holds: str) -> Callable[[Any], Any]:
    return click.option(f"--{role}-column", metavar="COLUMN", help=holds)


FLAGS = [
    click.option(
        "--interactions",
        metavar="SOURCE",
        help="Who chose what: a CSV, TSV, Parquet, JSON Lines or xlsx file, a folder, a glob or a SQL URL.",
    ),
    click.option("--items", metavar="SOURCE", help="The catalogue: item ids with categories and titles."),
    click.option("--interactions-table", metavar="NAME", help="The SQL table, SELECT query or sheet."),
    click.option("--items-table", metavar="NAME", help="The same for --items."),
    _column("user", "User ids. A COLUMN is a name, a position counted from 1, or 'none'."),
    _column("item", "Item ids."),
    _column("time", "Dates, times or epoch numbers."),
    _column("rating", "Ratings."),
    _column("event", "Event types, such as view and buy."),
    _column("quantity", "Quantities; a negative one is a return."),
    _column("order", "Order ids. Rows with one and no user still show what is bought together."),
    _column("status", "Order statuses; a cancelled or refunded row is no like. Several: 'status,voided'."),
    _column("category", "Categories. Several columns: 'genre,mood' or '6-24'."),
    _column("title", "Item titles."),
    _column(
        "stock", "In --items, the stock or status that says what may be offered. Several: 'stock,active'."
    ),
    _column("group", "What the variants of one product share, or their parent's id."),
    _column("attribute", "In --items, the attributes to keep: 'brand,price'.  [default: all but long text]"),
    _column("items-id", "Item ids in --items, where --item-column does not fit."),
    click.option(
        "--guest-ids",
        metavar="ID,...",
        help="User ids that stand for nobody, or 'none'.  [default: guest, (not set) and the like]",
    ),
    click.option("--allow-dropped", is_flag=True, help="Go on even if most rows lack a user or an item."),
    click.option("--separator", metavar="TEXT", help="What stands between columns.  [default: detected]"),
    click.option("--encoding", metavar="NAME", help="For text that is not Unicode, such as cp1252."),
    click.option("--date-format", metavar="FORMAT", help="day-first, month-first or a strptime pattern."),
    click.option(
        "--category-separator",
        metavar="TEXT",
        help="What joins categories in one cell, or 'none'.  [default: detected]",
    ),
    click.option(
        "--min-rating",
        type=float,
        help="Lower ratings count as dislikes.  [default: the middle of the scale]",
    ),
    click.option(
        "--unrated", type=float, metavar="RATING", help="The rating that stands for none, such as 0."
    ),
    click.option(
        "--event-weights",
        metavar="TYPE=WEIGHT,...",
        multiple=True,
        callback=_event_weights,
        help="How much each event type counts; 0 makes it an impression.",
    ),
    click.option(
        "--k-core",
        type=click.IntRange(min=0),
        default=0,
        metavar="K",
        help="Fit only on users and items with K or more likes; the rest are still served.",
    ),
]


events_option = click.option(
    "--with-events/--no-events",
    default=True,
    help="Add the events that the service stored.  [default: with]",
)


def data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a command, which gets them as one argument, `data: DataOptions`."""

    @wraps(command)
    def with_data(**arguments: Any) -> Any:
        data = DataOptions(**{field.name: arguments.pop(field.name) for field in fields(DataOptions)})
        return command(data=data, **arguments)

    for flag in reversed(FLAGS):
        flag(with_data)
    return with_data
