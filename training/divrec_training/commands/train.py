import sys
from pathlib import Path

import click

from divrec_training.commands.data_options import data_options
from divrec_training.data.options import DataOptions

WITHHELD = 3


@click.command()
@data_options
@click.option("--preset", default="default", metavar="NAME", help="default, paper, dgcn or pdgan.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", show_default=True)
@click.option("--config", "config_path", type=Path, metavar="FILE", help="TOML to lay over the preset.")
@click.option("--with-events", is_flag=True, help="Add the events and item changes that the service stored.")
@click.option("--force", is_flag=True, help="Activate the model even if it is clearly worse.")
def train(
    data: DataOptions, preset: str, seed: int, config_path: Path | None, with_events: bool, force: bool
) -> None:
    """Train a model, publish it and activate it."""
    from divrec.settings import Settings
    from divrec_training.config import load_config
    from divrec_training.data.load import load_dataset
    from divrec_training.job import train_and_publish
    from divrec_training.stored import read_stored

    settings, config = Settings(), load_config(preset, config_path)
    snapshot = read_stored(settings, with_events)
    dataset = load_dataset(data, snapshot.stored)
    if not train_and_publish(dataset, config, seed, settings, force, snapshot.stamp):
        sys.exit(WITHHELD)
