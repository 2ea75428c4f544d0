import logging
from collections.abc import Awaitable, Sequence
from functools import cache
from time import perf_counter

from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from divrec.api.openapi import PROBLEMS
from divrec.monitoring import metrics

OTHER_ROUTE = "other"

log = logging.getLogger(__name__)


class RequestMetrics:
    """Counts, times and optionally logs each request. `routes` are named by their templates, and all else
    is one label, so that no caller's text becomes one."""

    def __init__(self, app: ASGIApp, routes: Sequence[APIRoute], access_log: bool) -> None:
        self._app, self._routes, self._access_log = app, routes, access_log
        self._labels = {route.endpoint: route.path_format for route in routes}
        self._requests, self._seconds = cache(metrics.REQUESTS.labels), cache(metrics.REQUEST_SECONDS.labels)
        # Prometheus misses the first rise of a series that did not start at 0.
        for label in (*self._labels.values(), OTHER_ROUTE):
            self._seconds(label)
            for status in (200, 405, 500, *PROBLEMS):
                self._requests(label, status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()

        def send_and_record(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                self._record(scope, message["status"], perf_counter() - started)
            return send(message)

        return await self._app(scope, receive, send_and_record)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        label = self._label(scope)
        self._requests(label, status).inc()
        self._seconds(label).observe(seconds)
        if self._access_log:
            fields = {"request_id": scope["state"]["request_id"], "route": label, "status": status}
            log.info("request", extra={"fields": fields | {"seconds": round(seconds, 6)}})

    def _label(self, scope: Scope) -> str:
        if "endpoint" in scope:
            return self._labels.get(scope["endpoint"], OTHER_ROUTE)
        # It was refused before routing, as under overload.
        matching = (route.path_format for route in self._routes if route.matches(scope)[0] is Match.FULL)
        return next(matching, OTHER_ROUTE)
