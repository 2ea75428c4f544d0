import json

import click

from divrec_training.commands.data_options import data_options, events_option
from divrec_training.data.options import DataOptions


@click.command()
@data_options
@events_option
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def inspect(data: DataOptions, with_events: bool, as_json: bool) -> None:
    """Show what would be trained on, without training."""
    from divrec.settings import Settings
    from divrec_training.data.load import load_dataset
    from divrec_training.data.summary import print_summary
    from divrec_training.stored import read_stored

    summary = load_dataset(data, read_stored(Settings(), with_events).stored).summary
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
