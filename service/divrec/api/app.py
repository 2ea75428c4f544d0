"""One worker's application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi.routing import APIRoute

from divrec.api import errors
from divrec.api.auth import Keys
from divrec.api.explorer import routes as explorer
from divrec.api.middleware.hosts import KnownHosts
from divrec.api.middleware.limits import BodyLimits, QueueLimit
from divrec.api.middleware.paths import EncodedPaths
from divrec.api.middleware.request_ids import RequestIds
from divrec.api.middleware.request_metrics import RequestMetrics
from divrec.api.openapi import DocumentedApp
from divrec.api.routers import events, experiments, items, lists, operations, users
from divrec.errors import DivrecError
from divrec.serving.service import Service
from divrec.settings import Settings
from divrec.storage.registry import Registry

# Besides the lists' router, which is mounted first.
API_ROUTERS = (events.router, items.router, users.router, experiments.router)


def create_app(settings: Settings, registry: Registry) -> FastAPI:
    """Returns once the model is verified and its compiled loops are warm."""
    service, keys = Service(settings, registry), Keys(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        service.start()
        yield {"service": service, "keys": keys}
        await service.stop()

    app = DocumentedApp(
        title="divrec",
        summary="Recommendations that are relevant and varied",
        version=version("divrec"),
        lifespan=lifespan,
        middleware=_middleware(settings, keys),
        exception_handlers={
            RequestValidationError: errors.on_invalid_request,
            DivrecError: errors.on_divrec_error,
        },
        redirect_slashes=False,
        redoc_url=None,
        # Left on, it looks for an OpenTelemetry provider at every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    # Routes are tried in order, and include_router adds a layer that costs a tenth of a short list.
    app.router.routes[:0] = lists.router.routes
    for router in (*API_ROUTERS, operations.router, explorer.files, explorer.router):
        app.include_router(router)
    return app


def _middleware(settings: Settings, keys: Keys) -> list[Middleware]:
    """Outermost first."""
    routers = lists.router, *API_ROUTERS
    routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
    hosts = Middleware(KnownHosts, keys=keys, names=settings.host_names, exempt_paths=operations.PROBES)
    return [
        Middleware(EncodedPaths),
        Middleware(RequestMetrics, routes=routes, access_log=settings.access_log),
        Middleware(RequestIds),
        *([hosts] if settings.checks_hosts else []),
        Middleware(QueueLimit, places=settings.max_queue, exempt_paths=(*operations.PROBES, "/metrics")),
        Middleware(BodyLimits),
    ]
