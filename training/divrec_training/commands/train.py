import os
import re
import sys
from pathlib import Path

import click

from divrec_training.commands.data_options import data_options, events_option
from divrec_training.commands.repeat import repeat
from divrec_training.data.options import DataOptions

WITHHELD = 3
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
NEVER = "never"


def _seconds(context: click.Context, parameter: click.Parameter, text: str) -> float | None:
    if text == NEVER:
        return None
    if not (period := re.fullmatch(r"(\d{1,5}(?:\.\d+)?)([smhd])", text)) or not float(period[1]):
        raise click.BadParameter(f"{text!r} is not a period such as 30m, 6h or 1d")
    return float(period[1]) * UNIT_SECONDS[period[2]]


@click.command()
@data_options
@click.option("--preset", default="default", metavar="NAME", help="default, paper, dgcn or pdgan.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", show_default=True)
@click.option("--config", "config_path", type=Path, metavar="FILE", help="TOML to lay over the preset.")
@events_option
@click.option("--force", is_flag=True, help="Activate the model even if there is cause to withhold it.")
@click.option("--new-store", is_flag=True, help="Publish here, as the store of the active model is lost.")
@click.option(
    "--every", default=NEVER, callback=_seconds, metavar="PERIOD", help="Keep training, as in 30m, 6h or 1d."
)
def train(
    data: DataOptions,
    preset: str,
    seed: int,
    config_path: Path | None,
    with_events: bool,
    force: bool,
    new_store: bool,
    every: float | None,
) -> None:
    """Train a model, publish it and activate it."""
    if every:
        # Of two values for one flag, the last counts.
        repeat([sys.executable, *sys.orig_argv[1:], "--every", NEVER], every)

    from divrec.settings import Settings
    from divrec.storage.registry import Registry
    from divrec_training.config import load_config
    from divrec_training.data.load import load_dataset
    from divrec_training.job import train_and_publish
    from divrec_training.progress import Progress
    from divrec_training.stored import read_stored

    settings, config = Settings(), load_config(preset, config_path)
    # It stays open, which keeps a restore from replacing the database between reading and publishing.
    with Registry(settings) as registry:
        if os.environ.get("RANK", "0") == "0":  # torchrun's other processes publish nothing
            registry.check_ready_to_publish(new_store)
        with Progress().stage("Reading"):
            reading = read_stored(settings, with_events)
            dataset = load_dataset(data, reading.stored)
        if not train_and_publish(dataset, config, seed, registry, settings.device, force, reading.stamp):
            sys.exit(WITHHELD)
