"""The one path from a question to a list: match, score, select. HTTP, export and evaluation all call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.matching import Limits, match
from divrec.model.arrays import NO_ROWS, Floats, Rows
from divrec.model.events import NO_EVENTS, Events, Kind, purchases
from divrec.ranking.caps import Caps
from divrec.ranking.encode import unit
from divrec.ranking.features.candidates import Candidates, assign_slots, clear_slots
from divrec.ranking.gather import Gathered
from divrec.ranking.history import merged
from divrec.ranking.index import CpuIndex, Index
from divrec.ranking.profile import Profile, profile_of
from divrec.ranking.question import Query, Question
from divrec.ranking.rules import parse_rules
from divrec.ranking.rungs import ENDS, MAX_K, rung_count, weights_at
from divrec.ranking.score import Inputs, forward, objections, sigmoid
from divrec.ranking.select import Pool, select
from divrec.ranking.sources import SOURCES, VECTORS

# Enough popularity to keep barely known items from filling the search for similar ones.
SIMILAR_POPULARITY = 0.3
# The items of a request's history count as chosen this many seconds apart, like the clicks of a visit.
CLICK_SECONDS = 30
# These placements judge a new item by its own description, so it needs no discount.
BY_DESCRIPTION = ("similar", "new")
# Selection has room for no larger scores.
MAX_LOG_BOOST = 12
FIRST_PAGE, USUAL_DIVERSITY = int(ENDS[0]), Query().diversity
MIN_FIRST_WEIGHT, MAX_FIRST_WEIGHT = 0.1, 20

Array = TypeVar("Array", Rows, Floats)


class Ranked(NamedTuple):
    rows: Rows
    """Catalogue rows, in the diversified order."""
    scores: Floats
    is_capped: bool = False
    """Whether it is short because the caps left no room for the other eligible items."""


class Recommender:
    """Immutable, and safe to call from several threads."""

    def __init__(self, catalogue: Catalogue, index: Index | None = None) -> None:
        self.catalogue = catalogue
        self.model = model = catalogue.model
        self.index = index or CpuIndex(model.index)
        self._inputs = {name: Inputs(model, each.scorer.features) for name, each in model.placements.items()}
        sources = {source for each in model.placements.values() for source in each.sources}
        if unknown := sources - {*SOURCES, VECTORS}:
            raise DivrecError(f"the model takes candidates from {min(unknown)!r}, which this divrec lacks")
        self._scratch = _Scratch(catalogue.size)

    def profile(self, user_row: int | None, newer: Events = NO_EVENTS, recent: Rows = NO_ROWS) -> Profile:
        """A user of the model, or None; the events that the model lacks, oldest first; and then the items
        that a request says were just chosen. Items are catalogue rows."""
        model = self.model
        events = NO_EVENTS if user_row is None else model.events_of(user_row)
        if len(newer):
            events = merged(events, newer, model.export)
        if len(recent):
            start = max(model.now, events["time"][-1]) if len(events) else model.now
            chosen = purchases(recent, start + CLICK_SECONDS * np.arange(1, len(recent) + 1))
            events = np.concatenate([events, chosen], dtype=events.dtype) if len(events) else chosen
        changed = bool(len(newer) or len(recent))
        return profile_of(model, self.catalogue.inventory.stand_ins, events, user_row, changed)

    def question(self, user: Profile, query: Query, basket: Rows = NO_ROWS) -> Question:
        """For you, the next order or click, or what completes a basket."""
        if len(basket):
            placement = "own_basket" if len(user.likes) else "basket"
            return Question(placement, query, user, self.profile(None, recent=basket), basket)
        if not len(user.likes):
            placement = "popular"
        elif not user.is_trained and "newcomer" in self.model.placements:
            placement = "newcomer"
        else:
            placement = "next" if query.include_seen or query.only_seen else "for_you"
        return Question(placement, query, user, user)

    def similar(self, user: Profile, query: Query, item_row: int) -> Question:
        """What could replace an item. The index is searched near the item's own vector."""
        given, matching = np.array([item_row], np.int32), self.model.matching
        context = self.profile(None, recent=given)
        vector, popular = matching.items[context.model_likes], unit(matching.offset[None])
        vector = unit(vector - (vector @ popular.T) * popular)[0] + SIMILAR_POPULARITY * matching.offset
        return Question("similar", query, user, context._replace(matching=vector), given)

    def recommend(self, question: Question, served: Rows = NO_ROWS) -> Ranked:
        """The next k items after `served`; fewer only if no more are eligible or the list reaches MAX_K."""
        query = question.query
        scope = whole = self.catalogue.scopes.of(query.rules)
        length = min(len(served) + query.k, MAX_K)
        rows, scores, is_capped = NO_ROWS, np.zeros(0, np.float32), False
        while missing := length - len(served):
            gathered = self._match(question, Limits(scope, served, rung_count(length)))
            pool = self._pool(question, gathered)
            picks = self._select(question, pool, served, missing, scope.caps)
            rows, scores = _joined(rows, pool.rows[picks]), _joined(scores, pool.scores[picks])
            if len(picks) == missing:
                return Ranked(rows, scores)
            is_capped |= len(picks) < len(pool.rows)
            served = _joined(served, pool.rows[picks])
            tried_all = gathered.is_all and pool.sizes[rung_count(len(served) + 1) - 1] == len(pool.rows)
            if tried_all or not query.rules.caps or not (len(picks) or (is_capped and scope is whole)):
                break
            # The caps have used up the pool: go on among the values that still have room.
            scope = whole.after(served)
        return Ranked(rows, scores, is_capped)

    def weights(self, question: Question) -> Floats:
        levels = self.model.placements[question.placement].weights
        return weights_at(levels, question.query.diversity) * question.user.appetite

    def pool(self, question: Question) -> Pool:
        """The scored pool that the first page is picked from."""
        return self._pool(question, self._match(question, self._first_page(question)))

    def match(self, question: Question) -> Rows:
        """That pool's rows alone."""
        return self._match(question, self._first_page(question)).rows

    def score(self, question: Question, rows: Rows) -> Floats:
        scorer, inputs = self.model.placements[question.placement].scorer, self._inputs[question.placement]
        with self._candidates(question, rows) as candidates:
            scores = forward(scorer.network, scorer.bounds, inputs.all_of(candidates), inputs.places)
            if len(question.user.disliked) or len(question.user.ignored):
                scores -= objections(candidates)
        if len(discounts := self.catalogue.inventory.discounts) and question.placement not in BY_DESCRIPTION:
            scores += discounts.take(rows)
        if not question.query.rules.boosts:
            return sigmoid(scores) if scorer.sigmoid else scores
        boosts = self.catalogue.scopes.of(question.query.rules).log_boosts(rows)
        return sigmoid(scores) * np.exp(boosts.clip(max=MAX_LOG_BOOST)) if scorer.sigmoid else scores + boosts

    def features(self, question: Question, rows: Rows, inputs: Inputs) -> Floats:
        """Rows x features."""
        with self._candidates(question, rows) as candidates:
            return inputs.all_of(candidates)[inputs.places].T

    def warm(self) -> None:
        """Compile every loop, and touch the index."""
        items = self.model.by_popularity[:1]
        events = purchases(np.repeat(self.model.by_popularity[-1], 2), 1)
        events["kind"][-1] = Kind.DISLIKE
        user = self.profile(0, events, items)
        for placement in self.model.placements:
            self.recommend(Question(placement, Query(), user, user))
        rules = parse_rules(["group_id=?"], ["category:1"], ["2:category!=?"])
        self.recommend(self.similar(user, Query(rules=rules), items[0]))

    def _select(self, question: Question, pool: Pool, served: Rows, count: int, caps: Caps) -> Rows:
        """The first rung's weight is doubled until the first page spans as many categories as it should."""
        catalogue, weights, query = self.catalogue, self.weights(question), question.query
        least = self.model.placements[question.placement].min_categories
        places = FIRST_PAGE - len(served) if least and query.diversity >= USUAL_DIVERSITY else 0

        def picks(count: int) -> Rows:
            return select(pool, catalogue.variety, ENDS, weights, served, count, caps)

        def spans(places: Rows | slice) -> bool:
            return catalogue.spans(_joined(served, pool.rows[places]), least)

        picked = picks(max(count, places))
        is_varied = places <= 0 or spans(picked[:places])
        if is_varied or not spans(slice(pool.sizes[0])) or not catalogue.spans(question.user.likes, least):
            return picked[:count]
        while weights[0] < MAX_FIRST_WEIGHT and not spans(picks(places)):
            weights[0] = max(2 * weights[0], MIN_FIRST_WEIGHT)
        return picks(count)

    def _first_page(self, question: Question) -> Limits:
        return Limits(self.catalogue.scopes.of(question.query.rules), NO_ROWS, rung_count(question.query.k))

    def _match(self, question: Question, limits: Limits) -> Gathered:
        return match(self.catalogue, self.index, question, limits, self._scratch.marks)

    def _pool(self, question: Question, gathered: Gathered) -> Pool:
        return Pool(gathered.rows, self.score(question, gathered.rows), gathered.sizes)

    @contextmanager
    def _candidates(self, question: Question, rows: Rows) -> Iterator[Candidates]:
        catalogue, slots = self.catalogue, self._scratch.slots
        inventory = catalogue.inventory
        are_own = not len(inventory.discounts) and not len(inventory.next_variant)
        model_rows = rows if are_own else inventory.stand_ins.take(rows)
        assign_slots(slots, rows, model_rows)
        try:
            yield Candidates(
                self.model, catalogue.facets, question.user, question.context, rows, model_rows, slots
            )
        finally:
            clear_slots(slots, rows, model_rows)


class _Scratch(threading.local):
    """Catalogue-sized work space that the compiled loops leave zeroed, so that no request allocates one."""

    def __init__(self, size: int) -> None:
        self.marks = np.zeros(size, np.uint8)
        self.slots = np.zeros(size, np.uint16)


def _joined(first: Array, second: Array) -> Array:
    if not len(first) or not len(second):
        return first if len(first) else second
    return np.concatenate([first, second])
