import os
from pathlib import Path

import click

from divrec_training.precompile import precompiling


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option(
    "--folder", type=Path, default="divrec-demo", show_default=True, help="For its files and model."
)
@click.option("--data-only", is_flag=True, help="Only write interactions.csv and items.csv.")
def demo(port: int, folder: Path, data_only: bool) -> None:
    """Train on a synthetic shop and serve it."""
    from divrec_training.data.synthetic import synthetic_shop, write_shop

    shop = synthetic_shop()
    folder.mkdir(parents=True, exist_ok=True)
    write_shop(shop, folder)
    if data_only:
        return

    with precompiling():
        from divrec.api.server import run
        from divrec.settings import Settings
        from divrec.storage.registry import Registry
        from divrec_training.config import load_config
        from divrec_training.job import train_and_publish

        # The demo must never publish its model to a real deployment that the environment points at.
        for name in [name for name in os.environ if name.upper().startswith("DIVREC_")]:
            del os.environ[name]
        os.environ["DIVREC_HOME"] = str(folder)
        settings = Settings()
        with Registry(settings) as registry:
            train_and_publish(shop, load_config("default"), 0, registry, settings.device, force=True)
    click.echo(
        "\nServing the synthetic shop; Ctrl-C stops it.\n"
        f"  A list:       http://127.0.0.1:{port}/recommend/1?k=10\n"
        f"  The explorer: http://127.0.0.1:{port}/"
    )
    run(settings, "127.0.0.1", port, 1)
