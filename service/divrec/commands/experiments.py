import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from divrec.commands.models import open_registry
from divrec.errors import DivrecError

if TYPE_CHECKING:
    from divrec.live.updater import Updater
    from divrec.storage.registry import Registry

AS_JSON = click.option("--json", "as_json", is_flag=True, help="Print what the HTTP route replies.")


@click.group()
def experiments() -> None:
    """Start, read and stop A/B tests. Running servers follow by themselves."""


@experiments.command("list")
@AS_JSON
def list_(as_json: bool) -> None:
    """List the experiments, newest first."""
    from divrec.results.report import definition
    from divrec.storage.experiments import Experiments

    found = list(map(definition, Experiments(open_registry().database).all().values()))
    if as_json:
        click.echo(json.dumps(found, indent=2))
    elif not found:
        click.echo("No experiment has been started yet.")
    else:
        rows = [("NAME", "STATUS", "STARTED", "ARMS")]
        for each in found:
            day = f"{datetime.fromtimestamp(each['started_at'], UTC):%Y-%m-%d}"
            arms = ", ".join(f"{name} {100 * arm['share']:.3g}%" for name, arm in each["arms"].items())
            rows.append((each["name"], each["status"], day, arms))
        _print_table(rows)


@experiments.command()
@click.argument("name")
@click.argument("file", type=click.File("rb"))
def start(name: str, file: BinaryIO) -> None:
    """Start one. FILE holds the JSON of PUT /experiments/NAME, and - is standard input."""
    from pydantic import TypeAdapter, ValidationError

    from divrec.api.arms import checked_experiment
    from divrec.api.errors import explained
    from divrec.api.schemas import ExperimentPlan, Name

    try:
        TypeAdapter(Name).validate_python(name)
        plan = ExperimentPlan.model_validate_json(file.read())
    except ValidationError as error:
        first = error.errors()[0]
        whole = file.name if error.title == ExperimentPlan.__name__ else "name"
        raise DivrecError(explained(first, *(first["loc"] or [whole]))) from None
    updater = _updater(open_registry())
    updater.experiments.start(checked_experiment(updater, name, plan))
    click.echo(f"Started {name}. Add experiment={name} to the list requests that it should cover.")


@experiments.command()
@click.argument("name")
@AS_JSON
def show(name: str, as_json: bool) -> None:
    """Print each arm's figures, and the verdict."""
    _print_report(open_registry(), name, as_json)


@experiments.command()
@click.argument("name")
@AS_JSON
def stop(name: str, as_json: bool) -> None:
    """End one, and print the result that is kept."""
    from divrec.storage.experiments import Experiments

    registry = open_registry()
    Experiments(registry.database).stop(name)
    _print_report(registry, name, as_json)


def _updater(registry: "Registry") -> "Updater":
    """For the catalogue as it is served. It makes no list, so nothing needs warming."""
    from divrec.live.updater import Updater

    return Updater(registry, "cpu", lambda _: None)


def _print_report(registry: "Registry", name: str, as_json: bool) -> None:
    from divrec.results.report import report

    found = report(registry.database, name, _updater(registry).snapshot.catalogue)
    if as_json:
        return click.echo(json.dumps(found, indent=2))
    rows: list[tuple[str, ...]] = [("ARM", "USERS", "METRIC", "MEAN", "LIFT", "95% INTERVAL")]
    for arm_name, arm in found["arms"].items():
        for place, (metric, figures) in enumerate(arm["metrics"].items()):
            head = ("", "") if place else (arm_name, f"{arm['users']:,}")
            rows.append((*head, metric, f"{figures['mean']:,.4f}", *_lift(figures)))
    _print_table(rows)
    return click.echo(f"\n{found['verdict']}")


def _lift(figures: dict[str, Any]) -> tuple[str, str]:
    if figures["lift"] is None:
        return "", ""
    low, high = figures["interval"]
    return f"{figures['lift']:+.1%}", f"{low:+.1%} to {f'{high:+.1%}' if high < 10 else 'over +1000%'}"


def _print_table(rows: list[Any]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
