"""What a request's rules make of a catalogue, whatever its stock."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from divrec.catalogue.fields import Fields, Numbering
from divrec.catalogue.paths import path_of
from divrec.compiled import Box, boxed
from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS, Floats, Ragged, Rows
from divrec.model.attributes import CATEGORY, LARGEST_NUMBER, key_of
from divrec.ranking.caps import NO_CAP, Caps, within
from divrec.ranking.conditions import (
    RULED_OUT,
    Clause,
    Conditions,
    Doubles,
    conditions_of,
    edges_around,
    log_factors,
    passing,
)
from divrec.ranking.gather import CHOICE, Limits
from divrec.ranking.rules import Condition, Rules, number_in

KEPT_SCOPES = 256
SAMPLE_SIZE = 256
# Of the items that pass, this many are kept at hand, and searched exactly: the most popular.
MAX_KEPT_ROWS = 20_000
# A boost brings candidates from this many of its most popular items.
FAVOURED_ROWS = 1024
# Where caps leave too little of a pool, more come from up to this many popular items.
RESERVE_ROWS = 3000
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Scope:
    def __init__(
        self,
        fields: Fields,
        by_popularity: Rows,
        filters: Sequence[Clause],
        boosts: Sequence[Clause] = (),
        limits: Iterable[tuple[str, int]] = (),
        among: Callable[[], Rows] | None = None,
    ) -> None:
        """`among` gives places in `by_popularity` outside which no item passes."""
        self._fields, self._by_popularity, self._among = fields, by_popularity, among
        self.filters, self.boosts, self._limits = filters, boosts, dict(limits)
        self.conditions = conditions_of(fields.values, [*filters, *boosts])

    @cached_property
    def share(self) -> float:
        """Of the items, about this share passes the filters."""
        if not self.filters:
            return 1.0
        sample = self._by_popularity[:: len(self._by_popularity) // SAMPLE_SIZE + 1].copy()
        return len(passing(self.conditions, sample, len(sample))) / len(sample)

    @cached_property
    def popular_rows(self) -> Rows:
        return self._rows(MAX_KEPT_ROWS)

    def all_rows(self) -> Rows:
        return (
            self.popular_rows
            if len(self.popular_rows) < MAX_KEPT_ROWS
            else self._rows(len(self._by_popularity))
        )

    def _rows(self, most: int) -> Rows:
        """The most popular items that pass the filters, in that order."""
        ranked = self._by_popularity
        if not self.filters:
            return ranked[:most]
        if self._among:
            return passing(self.conditions, ranked[np.sort(self._among())], most)
        rows = self._fields.candidates(self.filters, min(len(ranked), most / (self.share + 1e-9)))
        if rows is None:
            return passing(self.conditions, ranked, most)
        ranks = np.sort(self._fields.ranks(passing(self.conditions, rows, len(rows))))
        return ranked.take(ranks[np.diff(ranks, prepend=-1) > 0][:most])

    @cached_property
    def favoured(self) -> tuple[Rows, Floats, float]:
        """Items that the boosts could lift into a list from outside its pool, the logs of their factors,
        and the largest ratio that a boost makes between two items' chances, also as a log."""
        lists = [NO_ROWS]
        for boost in self.boosts:
            factors = (0.0, RULED_OUT) if boost.inside > boost.outside else (RULED_OUT, 0.0)
            only = Clause(boost.field, boost.edges, *factors)
            lists.append(Scope(self._fields, self._by_popularity, [*self.filters, only])._rows(FAVOURED_ROWS))
        rows = np.unique(np.concatenate(lists))
        strongest = max((abs(boost.inside - boost.outside) for boost in self.boosts), default=0.0)
        return rows, self.log_boosts(rows), strongest

    def log_boosts(self, rows: Rows) -> Floats:
        return log_factors(self._boost_conditions, rows)

    def passes(self, rows: Rows) -> np.typing.NDArray[np.bool_]:
        return log_factors(self.conditions, rows) > RULED_OUT

    @cached_property
    def caps(self) -> Caps:
        if not self._limits:
            return NO_CAP
        of_items, pairs = self._numbering
        limits = np.select([pairs.real == key_of(name) for name in self._limits], [*self._limits.values()])
        return Caps(of_items, limits.astype(np.int32))

    @cached_property
    def reserve(self) -> Rows:
        """Popular items, with a few more of each value than a pool can use, since a user has seen some."""
        if not self._limits:
            return NO_ROWS

        def among(rows: Rows) -> Rows:
            return within(self.caps, CHOICE * (self.caps.limits + 2), rows, RESERVE_ROWS)

        found = among(self._rows(2 * RESERVE_ROWS))
        return found if 2 * len(found) >= RESERVE_ROWS else among(self.popular_rows)

    @cached_property
    def limits(self) -> Box[Limits]:
        return boxed(Limits(self.conditions, self.caps, self.reserve))

    def after(self, served: Rows) -> "Scope":
        """Also without the values that these items have filled up."""
        values, counts = np.unique(self.caps.values.take(served).values, return_counts=True)
        values = values[counts >= self.caps.limits[values]]
        full = self._numbering.pairs[values]
        more = [
            Clause(field, edges_around(keys), RULED_OUT, 0.0)
            for field in map(key_of, self._limits)
            if len(keys := full.imag[full.real == field])
        ]

        def open_ranks() -> Rows:
            present, ranks = self._ranks_by_value
            return ranks.take(np.flatnonzero(~np.isin(present, values))).values

        scope = Scope(
            self._fields, self._by_popularity, [*self.filters, *more], self.boosts, among=open_ranks
        )
        scope.caps, scope.reserve, scope.favoured = self.caps, self.reserve, self.favoured
        return scope

    @cached_property
    def _numbering(self) -> Numbering:
        """Held here, because one that is made again may have other numbers than `caps` has."""
        return self._fields.numbering(tuple(self._limits))

    @cached_property
    def _ranks_by_value(self) -> tuple[Rows, Ragged]:
        """The items that pass, by their first capped value or -1, so that full values cost nothing."""
        rows, (starts, values) = self.all_rows(), self.caps.values
        firsts = np.where(starts[rows] < starts[rows + 1], np.append(values, -1)[starts[rows]], -1)
        present, places = np.unique(firsts, return_inverse=True)
        return present, Ragged.from_pairs(places, self._fields.ranks(rows), len(present))

    @cached_property
    def _boost_conditions(self) -> Conditions:
        return conditions_of(self._fields.values, self.boosts)


class Scopes:
    """Shops repeat a few sets of rules, so each is worked out once."""

    def __init__(self, fields: Fields, by_popularity: Rows, paths: Mapping[str, Sequence[str]]) -> None:
        self._fields, self._by_popularity, self._paths = fields, by_popularity, paths
        self._kept: LRUCache[Rules, Scope] = LRUCache(KEPT_SCOPES)
        self._lock = threading.Lock()
        self._whole = Scope(fields, by_popularity, [])

    def of(self, rules: Rules) -> Scope:
        if not any(rules):
            return self._whole
        with self._lock:
            scope = self._kept.get(rules)
        if scope is None:
            scope = self._scope(rules)
            with self._lock:
                self._kept[rules] = scope
        return scope

    def _scope(self, rules: Rules) -> Scope:
        for name in rules.categories:
            if path_of(name) not in self._paths:
                raise DivrecError(f"unknown category {name!r}")
        for field, _ in rules.caps:
            self._fields.check("max_per", field)
        # Several `=` on a field are one clause, and so are its `!=` and its bounds.
        alike: dict[tuple[str, str], list[Condition]] = {}
        for condition in rules.filters:
            operator = condition.operator if condition.operator in ("=", "!=") else "<"
            alike.setdefault((condition.field, operator), []).append(condition)
        filters = [self._clause("filter", conditions, 0.0, RULED_OUT) for conditions in alike.values()]
        boosts = [self._clause("boost", [each], math.log(factor), 0.0) for factor, each in rules.boosts]
        return Scope(self._fields, self._by_popularity, filters, boosts, rules.caps)

    def _clause(self, option: str, conditions: Sequence[Condition], met: float, unmet: float) -> Clause:
        field, operator, _ = conditions[0]
        self._fields.check(option, field)
        if operator in ("=", "!="):
            edges = edges_around([key for each in conditions for key in self._keys(field, each.value)])
        elif self._fields.is_text(field):
            raise DivrecError(f"{option}: {field!r} is not a number, so it takes only = and !=")
        else:
            edges = _between(option, conditions)
        return Clause(key_of(field), edges, *((unmet, met) if operator == "!=" else (met, unmet)))

    def _keys(self, field: str, text: str) -> list[float]:
        """Of all that the text can mean."""
        if field == CATEGORY:
            return [key_of(name) for name in self._paths.get(path_of(text), [text])]
        readings = text, number_in(text), _BOOLEANS.get(text.lower())
        return [key_of(reading) for reading in readings if reading is not None]


def _between(option: str, bounds: Sequence[Condition]) -> Doubles:
    low, high = -LARGEST_NUMBER, LARGEST_NUMBER
    for field, operator, text in bounds:
        if (number := number_in(text)) is None:
            raise DivrecError(f"{option}: {field}{operator} needs a number, not {text[:100]!r}")
        edge = math.nextafter(number, math.inf) if operator in ("<=", ">") else number
        low, high = (low, min(high, edge)) if operator.startswith("<") else (max(low, edge), high)
    return np.array([low, max(low, high)])
