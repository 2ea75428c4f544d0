"""Give a new installation something to serve: the synthetic shop, unless it already has a model."""

from divrec.settings import Settings
from divrec.storage.registry import Registry


def main() -> None:
    settings = Settings()
    with Registry(settings) as registry:
        if lineage := registry.lineage():
            print(f"Keeping the active model, {lineage[0]}.")
            return

    from divrec_training.config import load_config
    from divrec_training.data.synthetic import synthetic_shop
    from divrec_training.job import train_and_publish

    train_and_publish(synthetic_shop(), load_config("default"), 0, settings, force=False)


if __name__ == "__main__":
    main()
