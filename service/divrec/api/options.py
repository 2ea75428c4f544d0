"""Reading a list request. GET routes do it here, because typed parameters cost as much as a short list."""

import json
from functools import cached_property, lru_cache
from typing import get_origin
from urllib.parse import parse_qs

from fastapi import Request
from pydantic import TypeAdapter, ValidationError

from divrec.api.errors import explained
from divrec.api.schemas import Id, ListOptions
from divrec.errors import DivrecError
from divrec.ranking.question import Query
from divrec.ranking.rules import parse_rules
from divrec.ranking.rungs import MAX_K
from divrec.serving import cursor
from divrec.serving.pages import Extras, PageRequest
from divrec.storage.experiments import Arm

_REPEATABLE = {
    name for name, field in ListOptions.model_fields.items() if get_origin(field.annotation) is list
}
_SHORT_QUERY_BYTES = 500
_ID = TypeAdapter(Id)


class ListRequest:
    """A request's options. What each arm makes of them is worked out once."""

    def __init__(self, options: ListOptions) -> None:
        self._options, self.experiment = options, options.experiment
        self.user_id: str | None = getattr(options, "user_id", None)
        self._by_arm: dict[str, PageRequest] = {}

    @cached_property
    def plain(self) -> PageRequest:
        return page_request(self._options)

    def in_arm(self, arm: Arm) -> PageRequest:
        if (found := self._by_arm.get(arm.name)) is None:
            found = self._by_arm[arm.name] = page_request(self._options.model_copy(update=arm.options))
        return found


def page_request(options: ListOptions) -> PageRequest:
    tags = cursor.decode(options.cursor) if options.cursor else b""
    room = MAX_K - len(tags) // cursor.TAG_BYTES
    query = Query(
        k=min(options.k, room),
        diversity=options.diversity,
        rules=parse_rules(
            options.filter,
            options.max_per,
            options.boost,
            options.show,
            options.category,
            options.exclude_category,
            options.max_per_category,
        ),
        exclude=options.exclude,
        include_seen=options.include_seen,
        only_seen=options.only_seen,
    )
    extras = Extras(options.details, tuple(dict.fromkeys(options.show)))
    key = json.dumps([*query, *extras, options.cursor]).encode()
    return PageRequest(
        query=query,
        extras=extras,
        served_tags=tags,
        is_last=query.k == room,
        key=key,
        reads_attributes=any((options.filter, options.max_per, options.boost, options.show)),
        user_id=getattr(options, "user_id", None),
    )


def read_id(request: Request, name: str) -> str:
    try:
        return _ID.validate_python(request.path_params[name])
    except ValidationError as error:
        raise DivrecError(explained(error.errors()[0], name)) from None


def read_options(request: Request, schema: type[ListOptions]) -> ListRequest:
    """Callers repeat a few short query strings, so those are parsed once."""
    query_string = request.scope["query_string"]
    return (_parse_cached if len(query_string) < _SHORT_QUERY_BYTES else _parse)(query_string, schema)


def _parse(query_string: bytes, schema: type[ListOptions]) -> ListRequest:
    try:
        given = parse_qs(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise DivrecError("the query string is not UTF-8") from None
    for name, values in given.items():
        if len(values) > 1 and name not in _REPEATABLE:
            raise DivrecError(f"{name[:100]}: given more than once")
    options = {name: values if name in _REPEATABLE else values[0] for name, values in given.items()}
    try:
        return ListRequest(schema.model_validate(options))
    except ValidationError as error:
        first = error.errors()[0]
        raise DivrecError(explained(first, *first["loc"])) from None


_parse_cached = lru_cache(1024)(_parse)
