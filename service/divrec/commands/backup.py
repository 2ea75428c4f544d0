from pathlib import Path
from typing import TYPE_CHECKING

import click

from divrec.errors import DivrecError

if TYPE_CHECKING:
    from divrec.storage.backup import Contents

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", type=FOLDER)
def backup(folder: Path) -> None:
    """Copy the database and the models to a new folder. Servers can keep running."""
    from divrec.settings import Settings
    from divrec.storage.backup import back_up

    contents = back_up(Settings(), folder)
    _report(contents, f"Backed up to {folder}")
    if contents.lost_active:
        raise DivrecError("the backup lacks the active model; train again, and take another")


@click.command()
@click.argument("folder", type=FOLDER)
@click.option("--skip-damaged", is_flag=True, help="Leave out the backup's damaged models, and not refuse.")
def restore(folder: Path, skip_damaged: bool) -> None:
    """Put a backup in place of the database and the models. Stop the servers first."""
    from divrec.settings import Settings
    from divrec.storage import backup

    contents, kept = backup.restore(Settings(), folder, skip_damaged)
    _report(contents, f"Restored from {folder}")
    click.echo("Repeat any deletions of users that are newer than the backup.")
    if kept:
        click.echo(f"What it replaced is in {kept}; remove that once all is well.")


def _report(contents: "Contents", done: str) -> None:
    for cause in contents.left_out.values():
        click.echo(f"Left out, as {cause}.", err=True)
    count = len(contents.versions)
    models = f"{count} model{'' if count == 1 else 's'}"
    click.echo(f"{done}: the database and {models}. The active one is {contents.active or 'none'}.")
