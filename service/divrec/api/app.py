"""One worker's application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from divrec.api.explorer.routes import explorer
from divrec.api.gate import Gate
from divrec.api.lists import Lists
from divrec.api.routes import routes_of
from divrec.api.writes import Writes
from divrec.live.follower import Follower
from divrec.live.visitors import Visitors
from divrec.monitoring.tally import Tally
from divrec.settings import Settings
from divrec.storage.cache import RedisCache, open_cache
from divrec.storage.registry import Registry


def create_app(settings: Settings, registry: Registry, metrics_folder: Path) -> Gate:
    """Returns once the model is verified and its kernels are warm."""
    replies = open_cache(settings)
    follower = Follower(registry, settings.device)
    tally = Tally(metrics_folder)
    visitors = Visitors(follower, settings.history_megabytes << 20)
    routes = routes_of(Lists(follower, visitors, replies), Writes(follower))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        follower.start()
        yield
        follower.stop()
        if isinstance(replies, RedisCache):
            await replies.close()
        registry.close()

    app = FastAPI(title="divrec", version=version("divrec"), lifespan=lifespan, redoc_url=None)
    app.include_router(explorer(follower, visitors, settings))

    @app.get("/healthz", tags=["operations"])
    async def healthz() -> dict[str, str]:
        """The worker's event loop is running."""
        return {"status": "ok"}

    @app.get("/readyz", tags=["operations"])
    async def readyz() -> dict[str, str]:
        """A model is loaded and warm. Lists need nothing else, so a database outage leaves it ready."""
        database = "up" if follower.database_up else "down"
        return {"status": "ready", "model_version": follower.view.manifest.version, "database": database}

    @app.get("/metrics", tags=["operations"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics of all this server's workers."""
        return Response(generate_latest(tally), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @cache
    def openapi() -> dict[str, Any]:
        described = [*(route.documented() for route in routes), *app.routes]
        summary = "Recommendations that are relevant and varied"
        return get_openapi(title=app.title, version=app.version, summary=summary, routes=described)

    app.openapi = openapi  # type: ignore[method-assign]
    return Gate(app, routes, settings)
