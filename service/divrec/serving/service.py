"""What a worker keeps between requests."""

from divrec.live.updater import Updater
from divrec.live.writes import Writes
from divrec.serving.histories import HistoryCache
from divrec.serving.pages import warm
from divrec.settings import Settings
from divrec.storage.cache import RedisCache, open_cache
from divrec.storage.registry import Registry


class Service:
    """Once it is built, the model is verified and its compiled loops are warm."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._registry = registry
        self.cache = open_cache(settings)
        self.updater = Updater(registry, settings.device, warm)
        self.histories = HistoryCache(self.updater, settings.history_megabytes << 20)
        self.writes = Writes(self.updater)

    def start(self) -> None:
        self.updater.start()

    async def stop(self) -> None:
        self.updater.stop()
        if isinstance(self.cache, RedisCache):
            await self.cache.close()
        self._registry.close()
