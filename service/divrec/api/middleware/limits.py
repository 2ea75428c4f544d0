"""What one worker takes on at once: so many requests and, apart from that, so many bytes of bodies."""

import asyncio
from collections.abc import Collection

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from divrec.api.errors import RETRY, problem
from divrec.monitoring import metrics

MAX_BODY_BYTES = 8 << 20
BODY_BUDGET_BYTES = 64 << 20
# uvicorn buffers this much for any connection. It is free, so uploads never crowd out a short POST.
FREE_BODY_BYTES = 64 << 10
BODY_SECONDS = 60
_OVERLOADED = "the service is overloaded; try again"


class QueueLimit:
    """A request has a place from its start to the event loop's turn after its reply. So those that one turn
    finds on its sockets count together, as each of them has waited for the ones before it."""

    def __init__(self, app: ASGIApp, places: int, exempt_paths: Collection[str]) -> None:
        self._app, self._free, self._exempt_paths = app, places, exempt_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in self._exempt_paths:
            return await self._app(scope, receive, send)
        if self._free <= 0:
            metrics.SHED.inc()
            return await problem(503, _OVERLOADED, RETRY)(scope, receive, send)

        async def receive_without_a_place() -> Message:
            self._free += 1
            try:
                return await receive()
            finally:
                self._free -= 1

        self._free -= 1
        try:
            return await self._app(scope, receive_without_a_place, send)
        finally:
            asyncio.get_running_loop().call_soon(self._release)

    def _release(self) -> None:
        self._free += 1


class BodyLimits:
    """Counts bytes as a route reads them, whatever their framing, and until the request is answered."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._free_bytes = app, BODY_BUDGET_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        deadline = asyncio.get_running_loop().time() + BODY_SECONDS
        declared, received, charged = int(dict(scope["headers"]).get(b"content-length", 0)), 0, 0

        async def receive_within_limits() -> Message:
            nonlocal received, charged
            _check_size(declared)
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(400, "the body did not arrive whole") from None
            received += len(message.get("body", b""))
            _check_size(received)
            due = max(received - FREE_BODY_BYTES, 0) - charged
            if due > self._free_bytes:
                metrics.SHED.inc()
                raise HTTPException(503, _OVERLOADED, RETRY)
            self._free_bytes -= due
            charged += due
            return message

        try:
            return await self._app(scope, receive_within_limits, send)
        finally:
            self._free_bytes += charged


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
