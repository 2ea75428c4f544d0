"""Give a new installation something to serve: the synthetic shop, unless it already has a model."""

import click

from divrec.cli import main
from divrec_training.precompile import precompiling


@click.command()
def first_model() -> None:
    # Imported here, because the libraries read the variables that `main` sets when they are loaded.
    from divrec.settings import Settings
    from divrec.storage.registry import Registry

    settings = Settings()
    with Registry(settings) as registry:
        if lineage := registry.lineage():
            click.echo(f"Keeping the active model, {lineage[0]}.")
            return
        registry.check_ready_to_publish()

        with precompiling():
            from divrec_training.config import load_config
            from divrec_training.data.synthetic import synthetic_shop
            from divrec_training.job import train_and_publish

            train_and_publish(
                synthetic_shop(), load_config("default"), 0, registry, settings.device, force=False
            )


if __name__ == "__main__":
    main(first_model)
