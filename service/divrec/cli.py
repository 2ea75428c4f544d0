"""The `divrec` command. Subcommands import their heavy libraries only when they run."""

import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from divrec.errors import NO_ROOM, DivrecError
from divrec.threads import set_up_threads

# Named, not imported: the service package never depends on the training one.
COMMANDS = {
    "train": "divrec_training.commands.train",
    "inspect": "divrec_training.commands.inspect",
    "evaluate": "divrec_training.commands.evaluate",
    "demo": "divrec_training.commands.demo",
    "serve": "divrec.commands.serve",
    "export": "divrec.commands.export",
    "models": "divrec.commands.models",
    "experiments": "divrec.commands.experiments",
    "backup": "divrec.commands.backup",
    "restore": "divrec.commands.backup",
}
EXTRA_OF_MODULE = {
    "faiss": "cpu",
    "psycopg": "postgres",
    "duckdb": "train",
    "fastexcel": "train",
    "polars": "train",
    "scipy": "train",
    "torch": "train",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(COMMANDS[cmd_name]), cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=Commands)
@click.version_option(package_name="divrec")
def cli() -> None:
    """Train and serve recommendations that are relevant and varied."""


def main(command: click.Command = cli) -> None:
    set_up_threads()
    try:
        command()
    except DivrecError as error:
        _fail(f"{error}{_advice_on_room(error.__cause__)}")
    except OSError as error:
        if not (advice := _advice_on_room(error)):
            raise
        _fail(f"{error}{advice}")
    except ModuleNotFoundError as error:
        if error.name == "fcntl":
            _fail("divrec does not run on Windows itself; use WSL 2 or Docker")
        if not (extra := EXTRA_OF_MODULE.get(error.name or "")):
            raise
        _fail(f"{error.name} is not installed; in the divrec checkout, run: pip install '.[{extra}]'")


def _advice_on_room(error: BaseException | None) -> str:
    """A failed write does not say on which disk."""
    if not (isinstance(error, OSError) and error.errno in NO_ROOM):
        return ""
    scratch = os.environ.get("TMPDIR") or "/tmp"
    return f"; free some space or, if it is {scratch} that is full, set TMPDIR to a folder on a larger disk"


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(1)
