"""One training run as its user sees it: the data, the progress, the figures and the published version."""

import gc
from collections.abc import Callable
from contextlib import suppress

import click

from divrec.errors import DivrecError
from divrec.model.artifact import Provenance
from divrec.storage.registry import Registry
from divrec_training.config import Config
from divrec_training.data.dataset import Dataset
from divrec_training.data.summary import print_summary
from divrec_training.distributed import choose_device, process_group
from divrec_training.evaluation.table import print_table
from divrec_training.pipeline import train
from divrec_training.progress import Progress
from divrec_training.scoring.terms import with_arrivals


def train_and_publish(
    dataset: Dataset,
    config: Config,
    seed: int,
    registry: Registry,
    device_name: str,
    force: bool,
    stamp: Callable[[Provenance], Provenance] = lambda provenance: provenance,
) -> bool:
    """Whether the new version was activated. `stamp` records which stored events the data holds."""
    # Compiling and replaying make millions of small objects, which set off collections that free little.
    gc.freeze()
    gc.set_threshold(50_000)
    device, progress = choose_device(device_name), Progress()
    with process_group(device):
        print_summary(dataset.summary)
        model, provenance = train(dataset, config, seed, device, progress)
        with progress.stage("Publishing"):
            with suppress(DivrecError):  # there may be no earlier model, or only a damaged one
                model = with_arrivals(model, registry.load()[0])
            published = registry.publish(model, stamp(provenance), force)
    print_table(provenance.metrics, short=True)
    version = published.manifest.version
    if published.activated:
        click.echo(f"Published and activated {version}.")
    else:
        click.echo(f"Published {version} but did not activate it: {published.reason}", err=True)
        click.echo(f"To serve it all the same: divrec models activate {version}", err=True)
    return published.activated
