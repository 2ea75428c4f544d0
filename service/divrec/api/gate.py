"""The one ASGI layer in front of the routes: queue limit, keys, parsing, errors, metrics and the log.

It calls list and write routes itself, because FastAPI's routing and dependency solving cost more than
ranking a list does. Everything else goes on to the FastAPI application.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from divrec.api.access import Keys
from divrec.api.messages import Answer, Reply, RequestError, after, parse_body, parse_id, parse_query
from divrec.api.routes import Route
from divrec.api.schemas import MAX_BODY_BYTES, Schema
from divrec.errors import DivrecError, UnavailableError
from divrec.monitoring import metrics
from divrec.settings import Settings

# Where in the scope the HTTP protocol leaves an answer that it has started.
STARTED = "divrec.answer"
BODY_SECONDS = 60
_LARGE_BODY_BYTES = 64 << 10
_SHORT_QUERY_BYTES = 200
_RETRY = [(b"retry-after", b"1")]
_USABLE_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_COUNTS = {
    route: {status: metrics.REQUESTS(route, str(status)) for status in metrics.STATUSES}
    for route in metrics.ROUTES
}
_SECONDS = {route: metrics.REQUEST_SECONDS(route) for route in metrics.ROUTES}
_parse_short_query = lru_cache(1024)(parse_query)

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, routes: Sequence[Route], settings: Settings) -> None:
        self._app, self._routes = app, {route.prefix: route for route in routes}
        self._keys, self._max_queue, self._access_log = (
            Keys(settings),
            settings.max_queue,
            settings.access_log,
        )
        self._request_ids = map((secrets.token_hex(4).encode() + b"-%x").__mod__, count())
        self._waiting = self._this_turn = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if not (answer := scope.get(STARTED)):
            if not (route := self.route_of(scope["raw_path"])):
                return await self._pass_on(scope, receive, send)
            parts = scope["method"], scope["raw_path"], scope["query_string"], dict(scope["headers"])
            answer = self.answer(route, *parts, Request(scope, receive))
        status, body, headers = answer if isinstance(answer, Reply) else await answer
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    def route_of(self, path: bytes) -> Route | None:
        return self._routes.get(path[: path.find(b"/", 1) + 1] or path)

    def answer(
        self,
        route: Route,
        method: str,
        path: bytes,
        query: bytes,
        headers: Mapping[bytes, bytes],
        request: Request | None = None,
    ) -> Answer:
        """`request` supplies the body, if the route has one."""
        started, request_id = perf_counter(), self._request_id(headers)
        try:
            answer = self._dispatch(route, method, path, query, headers, request)
        except Exception as error:
            answer = _explain(error, request_id)
        if isinstance(answer, Reply):
            return self._finish(route.path, started, request_id, answer)
        # A large body takes more places, so that the queue's memory is bounded too.
        places = 1 + min(int(headers.get(b"content-length", 0)), MAX_BODY_BYTES) // _LARGE_BODY_BYTES
        self._waiting, self._this_turn = self._waiting + places, self._this_turn - 1
        return self._wait(route.path, started, request_id, answer, places)

    def _dispatch(
        self,
        route: Route,
        method: str,
        path: bytes,
        query: bytes,
        headers: Mapping[bytes, bytes],
        request: Request | None,
    ) -> Answer:
        if method != route.method:
            raise RequestError(405, f"{route.path} takes {route.method}", [(b"allow", route.method.encode())])
        admin = self._keys.admit(route.need, headers)
        self._enqueue()
        if method == "GET":
            ask = _parse_short_query(query) if len(query) < _SHORT_QUERY_BYTES else parse_query(query)
            return route.handler(parse_id(route.id_name, path[len(route.prefix) :]), ask, admin)
        if query:
            name = query.partition(b"=")[0][:100].decode(errors="replace")
            raise DivrecError(
                f"{name}: unknown parameter; {method} {route.path} takes none in the query string"
            )
        if route.body and request:
            return after(_read(route.body, headers, request), lambda body: route.handler(body, admin))
        return route.handler(parse_id(route.id_name, path[len(route.prefix) :]), admin)

    def _enqueue(self) -> None:
        """The queue is the requests that wait for something, and those that one turn of the event loop
        found on its sockets, because each of these has waited for the ones before it."""
        if self._waiting + self._this_turn >= self._max_queue:
            metrics.SHED.add()
            raise RequestError(503, "the service is overloaded; try again", _RETRY)
        if not self._this_turn:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._this_turn += 1

    def _next_turn(self) -> None:
        self._this_turn = 0

    async def _wait(
        self, route: str, started: float, request_id: bytes, answer: Awaitable[Reply], places: int
    ) -> Reply:
        try:
            reply = await answer
        except Exception as error:
            reply = _explain(error, request_id)
        finally:
            self._waiting -= places
        return self._finish(route, started, request_id, reply)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, request_id = perf_counter(), self._request_id(dict(scope["headers"]))

        async def observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                reply = Reply(message["status"], b"", message.get("headers", ()))
                message["headers"] = self._finish(metrics.OTHER_ROUTE, started, request_id, reply).headers
            await send(message)

        await self._app(scope, receive, observed)

    def _request_id(self, headers: Mapping[bytes, bytes]) -> bytes:
        given = headers.get(b"x-request-id")
        return given if given and _USABLE_REQUEST_ID.fullmatch(given) else next(self._request_ids)

    def _finish(self, route: str, started: float, request_id: bytes, reply: Reply) -> Reply:
        status, body, headers = reply
        seconds, counts = perf_counter() - started, _COUNTS[route]
        (counts.get(status) or counts[200 if status < 400 else 400]).add()
        _SECONDS[route].observe(seconds)
        if self._access_log:
            fields = {"request_id": request_id.decode(), "route": route, "status": status}
            log.info("request", extra={"fields": fields | {"seconds": round(seconds, 6)}})
        return Reply(status, body, (*headers, (b"x-request-id", request_id)))


async def _read(schema: type[Schema], headers: Mapping[bytes, bytes], request: Request) -> Schema:
    too_large = RequestError(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
    if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    # A browser sends this type to another origin only after asking, and is never told yes.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise RequestError(415, "send the body as JSON, with the header 'Content-Type: application/json'")
    chunks, size = [], 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > MAX_BODY_BYTES:
                    raise too_large
    except (ClientDisconnect, TimeoutError):
        raise RequestError(400, "the body did not arrive whole") from None
    if size > _LARGE_BODY_BYTES:
        return await asyncio.to_thread(parse_body, schema, b"".join(chunks))
    return parse_body(schema, b"".join(chunks))


def _explain(error: Exception, request_id: bytes) -> Reply:
    extra = {"fields": {"request_id": request_id.decode()}}
    match error:
        case RequestError():
            return Reply.of({"detail": str(error)}, error.status, error.headers)
        case UnavailableError():
            log.warning("a write failed: %s", error, extra=extra)
            return Reply.of({"detail": "the database is unavailable; try again"}, 503, _RETRY)
        case DivrecError():
            return Reply.of({"detail": str(error)}, 422)
    log.error("a request failed", exc_info=error, extra=extra)
    return Reply.of({"detail": f"internal error; see request {request_id.decode()} in the log"}, 500)
