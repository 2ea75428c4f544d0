"""Reading a model of format 1 as one of today's. Nothing else knows that format."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from divrec.model.arrays import NO_ROWS, Floats, Offsets, Ragged
from divrec.model.attributes import CATEGORY, Attributes
from divrec.model.contents import (
    Appetite,
    Embedding,
    Kernel,
    Model,
    Neighbours,
    Network,
    Placement,
    Scorer,
    Statistics,
    Terms,
)
from divrec.model.events import EventRules, Events, Export, Kind, purchases
from divrec.model.vocabulary import Texts, Vocabulary

USER_FEATURES = (
    "match",
    "taste",
    "title",
    "related",
    "related_to_latest",
    "category_share",
    "history_length",
)
STATISTICS = (
    "popularity",
    "recent",
    "trending",
    "surging",
    "age",
    "repeat_rate",
    "category_popularity",
    "fan_activity",
)
RUNG_ENDS = (10, 20, 50, 100, 200, 300, 500, 1000)

Read = Callable[[Any, str], Any]
"""Gives the stored part of a type and a name."""


def convert(read: Read) -> Model:
    def table(lists: str, strengths: str) -> Neighbours:
        starts, values = read(Ragged, f"scorer.signals.{lists}")
        return Neighbours(starts, values, read(Floats, f"scorer.signals.{strengths}"))

    items, related = read(Vocabulary, "items"), table("related", "relatedness")
    event_starts, events = _events(read(Ragged, "likes"), read(Floats, "strengths"), read(Ragged, "passed"))
    no_lists = Ragged(np.zeros(len(items) + 1, np.int64), NO_ROWS)
    ones = np.ones(len(items), np.float32)
    categories, item_categories = read(Vocabulary, "categories"), read(Ragged, "item_categories")
    return Model(
        users=read(Vocabulary, "users"),
        event_starts=event_starts,
        events=events,
        event_rules=EventRules(),
        export=Export(),
        now=0.0,
        items=items,
        titles=read(Texts, "titles"),
        categories=categories,
        item_categories=item_categories,
        attributes=_attributes(categories, item_categories),
        terms=Terms(
            Vocabulary.of([]), ones[:0], np.zeros(0, np.uint8), no_lists, ones, Ragged.from_lists([])
        ),
        offered=np.ones(len(items), np.bool_),
        fees=np.zeros(len(items), np.bool_),
        stand_ins=np.arange(len(items), dtype=np.int32),
        unsold_share=0.0,
        popularity=read(Floats, "popularity"),
        by_popularity=read(np.ndarray, "by_popularity"),
        statistics=Statistics(STATISTICS, read(Floats, "scorer.signals.statistics")),
        neighbours={"related": related, "reasons": related, "title": table("namesakes", "likeness")},
        matching=_embedding(read, "matching"),
        ranking=_embedding(read, "taste"),
        index=read(np.ndarray, "index"),
        placements=_placements(read),
        kernel=_kernel(read),
        appetite=read(Appetite, "appetite"),
        rung_ends=RUNG_ENDS,
    )


def _attributes(categories: Vocabulary, item_categories: Ragged) -> Attributes:
    names = [categories[row] for row in range(len(categories))]
    named = item_categories.where(item_categories.values < len(names))
    return Attributes.of((), ({CATEGORY: [names[at] for at in named.at(row)]} for row in range(named.size)))


def _events(likes: Ragged, strengths: Floats, passed: Ragged) -> tuple[Offsets, Events]:
    """It kept no times or types. All that a user had seen stays hidden, and older than any stored event."""
    events = purchases(np.append(likes.values, passed.values), 0)
    events["weight"] = np.append(strengths, np.zeros(len(passed.values)))
    events["kind"][len(strengths) :], events["quantity"][len(strengths) :] = Kind.RETURN, 0
    owners = np.append(likes.owners, passed.owners)
    return likes.starts + passed.starts, events.take(np.argsort(owners, kind="stable"))


def _embedding(read: Read, name: str) -> Embedding:
    names = (
        "items",
        "inputs",
        "users",
        "own_terms",
        "offset",
        "activation",
        "alpha",
        "recency",
        "confidence",
    )
    fields = {field: read(object, f"{name}.{field}") for field in names}
    if fields["activation"] == "least_squares":
        fields["gram"], axes = np.linalg.eigh(fields.pop("inputs"))
        fields |= {field: fields[field] @ axes for field in ("items", "users")}
    return Embedding(**fields)


def _kernel(read: Read) -> Kernel:
    names = "factors", "ridge", "factor_weight", "category_weight"
    factors, ridge, factor_weight, category_weight = (read(object, f"kernel.{name}") for name in names)
    return Kernel(factors, ridge, factor_weight, {CATEGORY: category_weight} if category_weight else {})


def _placements(read: Read) -> dict[str, Placement]:
    """It had one scorer for every history, so a basket counts as a history too."""
    kind = read(str, "scorer.kind")
    sigmoid = kind == "generator"
    matching = Placement({"vectors": 1.0}, Scorer.linear({"match": 1}, sigmoid), read(Floats, "weights"))
    scorers = {
        "learned": Scorer((*USER_FEATURES, *STATISTICS), read(Network, "scorer.network")),
        "match": matching.scorer,
        "generator": Scorer.linear({"taste": 1}, sigmoid),
    }
    for_you = replace(matching, scorer=scorers[kind])
    anonymous = matching if sigmoid else for_you
    popular = Placement({"popular": 1.0}, Scorer.linear({"recent": 1}, sigmoid), matching.weights, 0.0)
    return {
        **dict.fromkeys(("for_you", "next"), for_you),
        **dict.fromkeys(("newcomer", "basket", "own_basket", "new"), anonymous),
        "similar": matching,
        "popular": popular,
    }
