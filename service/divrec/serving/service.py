"""What a worker keeps between requests."""

from divrec.live.recorder import Recorder
from divrec.live.updater import Updater
from divrec.live.writes import Writes
from divrec.serving.experiments import Assigner
from divrec.serving.histories import HistoryCache
from divrec.serving.page_cache import PageCache
from divrec.serving.pages import warm
from divrec.settings import Settings
from divrec.storage.registry import Registry


class Service:
    """Once it is built, the models are verified and their compiled loops are warm."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.database = registry.database
        self.cache = None if settings.cache == "off" else PageCache(settings)
        self.updater = Updater(registry, settings.device, warm)
        self.updater.refresh_experiments()
        self.histories = HistoryCache(self.updater, settings.history_megabytes << 20)
        self.writes = Writes(self.updater)
        self.recorder = Recorder(self.updater.journal)
        self.assigner = Assigner(self.updater, self.recorder)

    def start(self) -> None:
        self.updater.start()
        self.recorder.start()
        self.histories.preload()

    async def stop(self) -> None:
        self.updater.stop()
        self.recorder.stop()
        if self.cache:
            await self.cache.close()
        self.database.close()
