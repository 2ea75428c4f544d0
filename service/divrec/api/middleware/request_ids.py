import logging
import re
import secrets
from collections.abc import Awaitable
from itertools import count

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from divrec.api.errors import problem

_USABLE = re.compile(rb"[\w.:-]{1,128}")

log = logging.getLogger(__name__)


class RequestIds:
    """Gives each request an id, in `request.state` and the reply. An unexpected error is logged under it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._worker, self._numbers = app, secrets.token_hex(4), count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = dict(scope["headers"]).get(b"x-request-id")
        is_usable = given and _USABLE.fullmatch(given)
        request_id = given.decode() if given and is_usable else f"{self._worker}-{next(self._numbers):x}"
        scope["state"]["request_id"] = request_id

        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            return send(message)

        try:
            return await self._app(scope, receive, send_with_id)
        except Exception:
            log.exception("a request failed", extra={"fields": {"request_id": request_id}})
            reply = problem(500, f"internal error; see request {request_id} in the log")
            return await reply(scope, receive, send_with_id)
