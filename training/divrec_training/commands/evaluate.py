import json
from pathlib import Path
from typing import Any

import click

from divrec.errors import DivrecError
from divrec_training.commands.data_options import data_options
from divrec_training.data.options import DataOptions
from divrec_training.evaluation.results import USUAL_LENGTHS

LENGTH = click.IntRange(1, 1000)
# A test file is read like a training file, but the catalogue is the model's.
NOT_FOR_TESTS = ("interactions", "items", "category", "title", "stock", "group", "k_core")
READING_FLAGS = [
    flag
    for flag in click.command()(data_options(lambda data: None)).params
    if flag.name == "interactions_table" or not str(flag.name).startswith(NOT_FOR_TESTS)
]


@click.command()
@click.option("--test", metavar="SOURCE", help="Score these interactions, in place of the stored figures.")
@click.option(
    "-k", "lengths", type=LENGTH, multiple=True, metavar="N ...", help="List lengths.  [default: 10 100 300]"
)
@click.argument("more_lengths", type=LENGTH, nargs=-1, metavar="")
@click.option("--version", help="The model to evaluate.  [default: the active one]")
@click.option(
    "--max-users", type=click.IntRange(min=1), metavar="N", help="Score a sample of --test's users."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report.")
def evaluate(
    test: str | None,
    lengths: tuple[int, ...],
    more_lengths: tuple[int, ...],
    version: str | None,
    max_users: int | None,
    as_json: bool,
    report: Path | None,
    **reading: Any,
) -> None:
    """Show a model's accuracy and variety, beside the baselines'."""
    from divrec_training.evaluation.report import report as as_html
    from divrec_training.evaluation.table import print_table

    if more_lengths and not lengths:
        raise click.UsageError("put -k before the list lengths")
    if test is None and (max_users or DataOptions(**reading) != DataOptions()):
        raise click.UsageError("--max-users and the flags for reading a file need --test")
    if report and not report.parent.is_dir():
        raise DivrecError(f"cannot write {report}: there is no folder {report.parent}")
    wanted = sorted({*lengths, *more_lengths} or USUAL_LENGTHS)
    if test is None:
        evaluation = _stored(version, wanted)
    else:
        evaluation = _tested(version, wanted, DataOptions(interactions=test, **reading), max_users)
    try:
        if as_json:
            click.echo(json.dumps(evaluation, indent=2))
        else:
            click.echo(f"Model {evaluation['version']}")
            print_table(evaluation, short=False)
    finally:  # a closed pipe must not cost the report
        if report:
            _write(report, as_html(evaluation))


evaluate.params += READING_FLAGS


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise DivrecError(f"cannot write {path}: {error.strerror}") from error


def _stored(version: str | None, lengths: list[int]) -> dict[str, Any]:
    from divrec.settings import Settings
    from divrec.storage.registry import Registry

    with Registry(Settings()) as registry:
        manifest = registry.manifest(version)
    results = manifest.metrics["results"]
    stored = sorted({row["k"] for row in results})
    if stored and not set(lengths) <= set(stored):
        raise DivrecError(f"training stored k = {', '.join(map(str, stored))}; for another k, pass --test")
    results = [row for row in results if row["k"] in lengths]
    return {"version": manifest.version, "test": None, **manifest.metrics, "results": results}


def _tested(
    version: str | None, lengths: list[int], data: DataOptions, max_users: int | None
) -> dict[str, Any]:
    from divrec.settings import Settings
    from divrec.storage.registry import Registry
    from divrec_training.data.load import load_dataset
    from divrec_training.evaluation.external import evaluate_on
    from divrec_training.variants import without_variants

    with Registry(Settings()) as registry:
        model, manifest = registry.load(version)
    test = load_dataset(data)
    return {
        "version": manifest.version,
        "test": test.summary["sources"]["interactions"]["name"],
        **evaluate_on(*without_variants(model, test), lengths, max_users),
        "training": manifest.metrics["training"],
    }
