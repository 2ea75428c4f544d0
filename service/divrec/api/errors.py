"""Every error is `{"detail": "what was wrong"}`, which FastAPI's own handler gives an HTTPException."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from divrec.errors import ConflictError, DivrecError, NotFoundError, UnavailableError

RETRY = {"Retry-After": "1"}
_STATUSES = {NotFoundError: 404, ConflictError: 409}
_WORDING = {
    "extra_forbidden": "unknown parameter",
    "string_pattern_mismatch": "should not contain NUL",
    "list_type": "Input should be a valid array",
    "dict_type": "Input should be an object",
    "model_attributes_type": "Input should be an object",
}

log = logging.getLogger(__name__)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


def explained(mistake: Mapping[str, Any], *location: str | int) -> str:
    """One of pydantic's errors, as in `events[3].item_id: Field required`."""
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in location)
    return f"{place.removeprefix('.')}: {_WORDING.get(mistake['type'], mistake['msg'])}"


async def on_invalid_request(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    part, *inside = first["loc"]  # the part is the body, the path or the query
    return problem(422, explained(first, *(inside or [part])))


async def on_divrec_error(request: Request, error: DivrecError) -> Response:
    if isinstance(error, UnavailableError):
        log.warning("a write failed: %s", error, extra={"fields": {"request_id": request.state.request_id}})
        return problem(503, "the database is unavailable; try again", RETRY)
    return problem(_STATUSES.get(type(error), 422), str(error))
