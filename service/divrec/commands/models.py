from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from divrec.storage.registry import Registry


def open_registry() -> "Registry":
    from divrec.settings import Settings
    from divrec.storage.registry import Registry

    return click.get_current_context().with_resource(Registry(Settings()))


@click.group()
def models() -> None:
    """See, switch and remove model versions. Running servers follow by themselves."""


@models.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the versions as JSON.")
def list_(as_json: bool) -> None:
    """List the versions, newest first. Lift is validation recall over popularity's."""
    import json

    registry = open_registry()
    roles = dict(zip(registry.lineage(), ("active", "previous"), strict=False))
    versions = [
        manifest.model_dump(mode="json", include={"version", "created_at", "lift"})
        | {"status": roles.get(manifest.version, "stored")}
        for manifest in registry.manifests()
    ]
    if as_json:
        click.echo(json.dumps(versions, indent=2))
    elif not versions:
        click.echo("No model has been trained yet.")
    else:
        click.echo(f"{'VERSION':24}{'STATUS':10}LIFT")
        for row in versions:
            lift = "-" if row["lift"] is None else f"{row['lift']:.2f}"
            click.echo(f"{row['version']:24}{row['status']:10}{lift}")


@models.command()
@click.argument("version", required=False)
def show(version: str | None) -> None:
    """Print a version's manifest as JSON; by default the active one's."""
    click.echo(open_registry().manifest(version).model_dump_json(indent=2))


@models.command()
@click.argument("version")
def activate(version: str) -> None:
    """Verify a version and serve it."""
    open_registry().activate(version)
    click.echo(f"Activated {version}.")


@models.command()
def rollback() -> None:
    """Return to the version that was active before this one."""
    click.echo(f"Rolled back to {open_registry().rollback()}.")


@models.command()
@click.option(
    "--keep", type=click.IntRange(min=0), default=3, show_default=True, help="How many of the newest."
)
def prune(keep: int) -> None:
    """Remove old versions, but never the active one, the previous one or one that an experiment serves."""
    removed = open_registry().prune(keep)
    click.echo("\n".join(f"Removed {version}." for version in removed) or "Nothing to remove.")
