import json

import click

from divrec_training.commands.data_options import data_options
from divrec_training.data.options import DataOptions


@click.command()
@data_options
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def inspect(data: DataOptions, as_json: bool) -> None:
    """Show what would be trained on, without training."""
    from divrec_training.data.load import load_dataset
    from divrec_training.data.summary import print_summary

    summary = load_dataset(data).summary
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
