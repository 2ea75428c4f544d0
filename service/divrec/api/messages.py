"""Reading a request's parts, and the plain replies that handlers return."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from inspect import isawaitable
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qs, unquote_to_bytes

from pydantic import TypeAdapter, ValidationError

from divrec.api.schemas import Id, ListOptions, Schema
from divrec.errors import DivrecError
from divrec.ranking.rungs import MAX_K
from divrec.recommender import Query
from divrec.serving import cursor

Headers = Sequence[tuple[bytes, bytes]]
Body = TypeVar("Body", bound=Schema)
_REPEATABLE = ("category", "exclude_category", "exclude")
_validate_id = TypeAdapter(Id).validator.validate_python


class Reply(NamedTuple):
    """Always JSON."""

    status: int
    body: bytes
    headers: Headers = ()

    @classmethod
    def of(cls, content: Mapping[str, object], status: int = 200, headers: Headers = ()) -> "Reply":
        return cls(status, json.dumps(content, separators=(",", ":")).encode(), headers)


# Most replies are ready at once, and a coroutine for each would cost more than ranking a short list.
Answer = Reply | Awaitable[Reply]


class RequestError(DivrecError):
    """A mistake whose status is not the usual 422."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class Ask(NamedTuple):
    """List options, ready for use."""

    query: Query
    details: bool
    served_tags: bytes
    is_last: bool
    """The page reaches the longest list."""
    key: bytes

    @classmethod
    def of(cls, options: ListOptions) -> "Ask":
        tags = cursor.decode(options.cursor) if options.cursor else b""
        room = MAX_K - len(tags) // cursor.TAG_BYTES
        query = Query(
            min(options.k, room),
            options.diversity,
            options.category,
            options.exclude_category,
            options.exclude,
            options.max_per_category and min(options.max_per_category, MAX_K),
            options.include_seen,
        )
        key = json.dumps([*query, options.details, options.cursor]).encode()
        return cls(query, options.details, tags, query.k == room, key)


def parse_id(name: str, quoted: bytes) -> str:
    try:
        id_: str = _validate_id(unquote_to_bytes(quoted) if b"%" in quoted else quoted)
    except ValidationError as error:
        raise _explained(error, name) from None
    return id_


def parse_query(query_string: bytes) -> Ask:
    try:
        given = parse_qs(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise DivrecError("the query string is not UTF-8") from None
    for name, values in given.items():
        if len(values) > 1 and name not in _REPEATABLE:
            raise DivrecError(f"{name[:100]}: given more than once")
    options = {name: values if name in _REPEATABLE else values[0] for name, values in given.items()}
    try:
        return Ask.of(ListOptions.model_validate(options))
    except ValidationError as error:
        raise _explained(error) from None


def parse_body(schema: type[Body], body: bytes) -> Body:
    try:
        return schema.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise _explained(error) from None


Value = TypeVar("Value")


async def after(waiting: Awaitable[Value], step: Callable[[Value], Answer]) -> Reply:
    answer = step(await waiting)
    return await answer if isawaitable(answer) else answer


def _explained(error: ValidationError, subject: str = "body") -> DivrecError:
    """The first mistake, with its place, as in `events[3].item_id: Field required`."""
    first = error.errors(include_url=False, include_input=False)[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in first["loc"])
    wording = {"extra_forbidden": "unknown parameter", "string_pattern_mismatch": "should not contain NUL"}
    return DivrecError(f"{place.removeprefix('.') or subject}: {wording.get(first['type'], first['msg'])}")
