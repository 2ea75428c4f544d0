"""A list's filters, caps and boosts, as callers write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from divrec.errors import DivrecError
from divrec.model.attributes import CATEGORY
from divrec.ranking.rungs import MAX_K

MAX_RULES = 50
MAX_BOOST = 1e6
_CONDITION = re.compile(r"([^=<>!]+)(!=|<=|>=|=|<|>)(.+)", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Condition(NamedTuple):
    field: str
    operator: str
    value: str


class Rules(NamedTuple):
    filters: tuple[Condition, ...] = ()
    caps: tuple[tuple[str, int], ...] = ()
    """The most items for each value of a field."""
    boosts: tuple[tuple[float, Condition], ...] = ()
    categories: tuple[str, ...] = ()
    """Names that must exist."""


NO_RULES = Rules()


def parse_rules(
    filter: Sequence[str] = (),
    max_per: Sequence[str] = (),
    boost: Sequence[str] = (),
    show: Sequence[str] = (),
    category: Sequence[str] = (),
    exclude_category: Sequence[str] = (),
    max_per_category: int | None = None,
) -> Rules:
    """The arguments are the options of the same names. `show` only counts toward the limit."""
    if (count := len(filter) + len(max_per) + len(boost) + len(show)) > MAX_RULES:
        raise DivrecError(f"filter, max_per, boost and show give {count} rules, and the limit is {MAX_RULES}")
    filters = [_condition("filter", text) for text in filter]
    filters += [Condition(CATEGORY, "=", name) for name in category]
    filters += [Condition(CATEGORY, "!=", name) for name in exclude_category]
    caps: dict[str, int] = {}
    for field, most in [*map(_cap, max_per), *([(CATEGORY, max_per_category)] if max_per_category else [])]:
        caps[field] = min(most, caps.get(field, MAX_K))
    return Rules(
        tuple(filters), tuple(caps.items()), tuple(map(_boost, boost)), (*category, *exclude_category)
    )


def number_in(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def _condition(option: str, text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found or not all(condition := Condition(*map(str.strip, found.groups()))):
        raise DivrecError(
            f"{option}: {text[:100]!r} should be a field, one of = != < <= > >= and a value, as in price<=20"
        )
    return condition


def _cap(text: str) -> tuple[str, int]:
    field, _, most = map(str.strip, text.rpartition(":"))
    if not field or not re.fullmatch(r"[1-9][0-9]{0,17}", most):
        raise DivrecError(f"max_per: {text[:100]!r} should be a field and a count from 1, as in brand:2")
    return field, int(most)


def _boost(text: str) -> tuple[float, Condition]:
    written, _, condition = text.partition(":")
    factor = number_in(written.strip())
    if factor is None or not 1 / MAX_BOOST <= factor <= MAX_BOOST:
        raise DivrecError(
            f"boost: {text[:100]!r} should start with a factor from {1 / MAX_BOOST:f} to {MAX_BOOST:.0f},"
            " as in 2:brand=Acme"
        )
    return factor, _condition("boost", condition)
