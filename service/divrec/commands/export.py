from pathlib import Path

import click


@click.command()
@click.option(
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .parquet, .csv or .jsonl file.",
)
@click.option("-k", type=click.IntRange(1, 1000), default=20, show_default=True, help="Items for each user.")
@click.option("--diversity", type=click.FloatRange(0, 1), default=0.5, show_default=True)
@click.option(
    "--users",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="One id a line, or a CSV or Parquet file with a user_id column.  [default: everyone]",
)
def export(output: Path, k: int, diversity: float, users: Path | None) -> None:
    """Write the lists that the service would return now to a file."""
    from divrec.threads import single_threaded

    single_threaded()
    from rich.console import Console
    from rich.progress import Progress

    from divrec.ranking.question import Query
    from divrec.serving.export import files, job
    from divrec.settings import Settings

    user_ids = None if users is None else files.read_user_ids(users)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task, tenths = bar.add_task("Exporting", total=None), 0

        def show(done: int, total: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total and 10 * done // total > tenths:
                tenths = 10 * done // total
                click.echo(f"{done:,} of {total:,} users", err=True)

        version, count, unknown = job.export(Settings(), output, Query(k, diversity), user_ids, show)
    note = f" {unknown:,} of them have no history, and got the popular list." if unknown else ""
    click.echo(f"Wrote lists for {count:,} users to {output}, from model {version}.{note}")
