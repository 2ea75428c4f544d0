import math
import signal
import sys
from pathlib import Path
from typing import Any

import click

FOR_USERS, FOR_ITEMS = ("for-you", "next-order", "buy-again"), ("similar", "together")
ID_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .parquet, .csv or .jsonl file.",
)
@click.option(
    "--placement",
    type=click.Choice(FOR_USERS + FOR_ITEMS),
    default="for-you",
    show_default=True,
    help="The last two give a list for each item.",
)
@click.option("-k", type=click.IntRange(1, 1000), default=20, show_default=True, help="Items in each list.")
@click.option("--diversity", type=click.FloatRange(0, 1), default=0.5, show_default=True)
@click.option(
    "--users",
    type=ID_FILE,
    help="One id a line, or a CSV or Parquet file with a user_id column.  [default: everyone]",
)
@click.option("--items", type=ID_FILE, help="The same for lists about items, with item_id.  [default: all]")
@click.option(
    "--filter", multiple=True, metavar="RULE", help="As in 'price<=20'. Repeatable, like the next five."
)
@click.option("--max-per", multiple=True, metavar="FIELD:N", help="A cap, as in brand:2.")
@click.option("--boost", multiple=True, metavar="FACTOR:RULE", help="As in 2:brand=Acme.")
@click.option("--show", multiple=True, metavar="FIELD", help="Add this attribute to each item.")
@click.option("--category", multiple=True, metavar="NAME", help="Only items in any of these.")
@click.option("--exclude-category", multiple=True, metavar="NAME", help="No items in any of these.")
@click.option("--max-per-category", type=click.IntRange(min=1), metavar="N")
@click.option("--details", is_flag=True, help="Add a title, categories and a reason to each item.")
def export(
    output: Path,
    placement: str,
    k: int,
    diversity: float,
    users: Path | None,
    items: Path | None,
    details: bool,
    **rules: Any,
) -> None:
    """Write the lists that the service would return now to a file."""
    about = placement if placement in FOR_ITEMS else None
    if users if about else items:
        raise click.UsageError(f"--placement {placement} takes {'--items' if about else '--users'}")
    if math.isnan(diversity):
        raise click.UsageError("--diversity should be from 0 to 1")
    # As an exception, which ends the workers and removes the unfinished parts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    from divrec.threads import single_threaded

    single_threaded()
    from rich.console import Console
    from rich.progress import Progress

    from divrec.ranking.question import Query
    from divrec.ranking.rules import parse_rules
    from divrec.serving.export import job
    from divrec.serving.export.ids import read_ids
    from divrec.serving.pages import Extras
    from divrec.settings import Settings

    repeats = {"include_seen": placement == "next-order", "only_seen": placement == "buy-again"}
    query = Query(k, diversity, parse_rules(**rules), (), **repeats)
    request = job.Request(query, Extras(details, tuple(dict.fromkeys(rules["show"]))), about)
    noun, path = ("item", items) if about else ("user", users)
    ids = None if path is None else read_ids(path, f"{noun}_id")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task, tenths = bar.add_task("Exporting", total=None), 0

        def show(done: int, total: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total and 10 * done // total > tenths:
                tenths = 10 * done // total
                click.echo(f"{done:,} of {total:,} {noun}s", err=True)

        version, count, unknown = job.export(Settings(), output, request, ids, show)
    note = f" {unknown:,} of them have no history, and got the popular list." if unknown else ""
    if placement == "buy-again":
        note = ""
    click.echo(f"Wrote lists for {count:,} {noun}s to {output}, from model {version}.{note}")
