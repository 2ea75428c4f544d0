"""The one path from a question to a list: match, score, select. HTTP, export and evaluation all call it."""

import threading
from typing import NamedTuple, TypeVar

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.compiled import Box, boxed
from divrec.matching import Matcher
from divrec.model.arrays import NO_ROWS, Floats, Offsets, Rows
from divrec.model.events import NO_EVENTS, Events, Kind, purchases
from divrec.ranking.encode import unit
from divrec.ranking.features import repeats
from divrec.ranking.features.candidates import RECENT_LIKES
from divrec.ranking.features.table import Inputs, Items, values_of
from divrec.ranking.first_page import Selection, pick
from divrec.ranking.gather import Gathered
from divrec.ranking.history import merged
from divrec.ranking.index import Index, cpu_index
from divrec.ranking.profile import Profile, profile_of
from divrec.ranking.question import Query, Question
from divrec.ranking.rules import parse_rules
from divrec.ranking.rungs import ENDS, MAX_K, rung_count, weights_at
from divrec.ranking.score import Layers, forward, objections, sigmoid
from divrec.ranking.select import Pool

# Enough popularity to keep barely known items from filling the search for similar ones.
SIMILAR_POPULARITY = 0.3
# The items of a request's history count as chosen this many seconds apart, like the clicks of a visit.
CLICK_SECONDS = 30
# These placements judge a new item by its own description, so it needs no discount.
BY_DESCRIPTION = ("similar", "new")
# Selection has room for no larger scores.
MAX_LOG_BOOST = 12
_NO_SCORES = np.zeros(0, np.float32)

Array = TypeVar("Array", Rows, Floats)


class Ranked(NamedTuple):
    rows: Rows
    """Catalogue rows, in the diversified order."""
    scores: Floats
    is_capped: bool = False
    """Whether it is short because the caps left no room for the other eligible items."""


class _Stages(NamedTuple):
    """A placement, made ready for one catalogue."""

    matcher: Matcher
    steps: Offsets
    layers: Box[Layers]
    selection: Box[Selection]
    reads_events: bool


class Recommender:
    """Immutable, and safe to call from several threads."""

    def __init__(self, catalogue: Catalogue, index: Index | None = None) -> None:
        self.catalogue = catalogue
        self.model = model = catalogue.model
        self.index = index or cpu_index(model)
        inventory = catalogue.inventory
        are_own = not len(inventory.discounts) and not len(inventory.next_variant)
        self._items = boxed(Items.of(model, catalogue.facets, NO_ROWS if are_own else inventory.stand_ins))
        self._stages = {name: self._stages_of(name) for name in model.placements}
        self._title_steps = Inputs(model, ["title"]).steps
        self._scratch = _Scratch(catalogue.size)

    def profile(self, user_row: int | None, newer: Events = NO_EVENTS, recent: Rows = NO_ROWS) -> Profile:
        """A user of the model, or None; the events that the model lacks, oldest first; and then the items
        that a request says were just chosen. Items are catalogue rows."""
        model, events = self.model, self.events(user_row, newer)
        if len(recent):
            start = max(model.now, events["time"][-1]) if len(events) else model.now
            chosen = purchases(recent, start + CLICK_SECONDS * np.arange(1, len(recent) + 1))
            events = np.concatenate([events, chosen], dtype=events.dtype) if len(events) else chosen
        changed = bool(len(newer) or len(recent))
        return profile_of(model, self.catalogue.inventory.stand_ins, events, user_row, changed)

    def events(self, user_row: int | None, newer: Events) -> Events:
        events = NO_EVENTS if user_row is None else self.model.events_of(user_row)
        return merged(events, newer, self.model.export) if len(newer) else events

    def reads_events(self, question: Question) -> bool:
        """Whether a trimmed profile is too little for it."""
        return question.query.only_seen or self._stages[question.placement].reads_events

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
        query, user, stages = question.query, question.user, self._stages[question.placement]
        scope = whole = self.catalogue.scopes.of(query.rules)
        length = min(len(served) + query.k, MAX_K)
        rows, scores, is_capped = NO_ROWS, _NO_SCORES, False
        while missing := length - len(served):
            pool = stages.matcher.match(question, scope, served, rung_count(length), self._scratch.marks)
            picks, picked_scores = pick(
                stages.selection,
                scope.limits,
                pool.rows,
                self.score(question, pool.rows),
                pool.sizes,
                served,
                missing,
                float(query.diversity),
                user.appetite,
                user.likes,
            )
            rows, scores = _joined(rows, picks), _joined(scores, picked_scores)
            if len(picks) == missing:
                return Ranked(rows, scores)
            is_capped |= len(picks) < len(pool.rows)
            served = _joined(served, picks)
            tried_all = pool.is_all and pool.sizes[rung_count(len(served) + 1) - 1] == len(pool.rows)
            if tried_all or not query.rules.caps or not (len(picks) or (is_capped and scope is whole)):
                break
            # The caps have used up the pool: go on among the values that still have room.
            scope = whole.after(served)
        return Ranked(rows, scores, is_capped)

    def weights(self, question: Question) -> Floats:
        levels = self.model.placements[question.placement].weights
        return weights_at(levels, float(question.query.diversity), question.user.appetite)

    def pool(self, question: Question) -> Pool:
        """The scored pool that the first page is picked from."""
        rows, sizes, *_ = self._first_page(question)
        return Pool(rows, self.score(question, rows), sizes)

    def match(self, question: Question) -> Rows:
        """That pool's rows alone."""
        return self._first_page(question).rows

    def score(self, question: Question, rows: Rows) -> Floats:
        stages, user = self._stages[question.placement], question.user
        scores = forward(stages.layers, self._values(user, question.context, rows, stages.steps), rows)
        if len(user.disliked) or len(user.ignored):
            scores -= objections(user, self.catalogue.facets, rows, self._like_disliked(user, rows))
        has_sigmoid = self.model.placements[question.placement].scorer.sigmoid
        if not question.query.rules.boosts:
            return sigmoid(scores) if has_sigmoid else scores
        boosts = self.catalogue.scopes.of(question.query.rules).log_boosts(rows)
        return sigmoid(scores) * np.exp(boosts.clip(max=MAX_LOG_BOOST)) if has_sigmoid else scores + boosts

    def features(self, question: Question, rows: Rows, inputs: Inputs) -> Floats:
        """Rows x features."""
        return self._values(question.user, question.context, rows, inputs.steps)[inputs.places].T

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

    def _stages_of(self, name: str) -> _Stages:
        catalogue, placement = self.catalogue, self.model.placements[name]
        inputs = Inputs(self.model, placement.scorer.features)
        discounts = _NO_SCORES if name in BY_DESCRIPTION else catalogue.inventory.discounts
        categories, least = catalogue.named_categories, placement.min_categories
        return _Stages(
            Matcher(catalogue, self.index, placement),
            inputs.steps,
            boxed(Layers.of(placement.scorer, inputs.places, discounts)),
            boxed(Selection(catalogue.variety, categories, ENDS, placement.weights, least)),
            "own" in placement.sources or not set(placement.scorer.features).isdisjoint(repeats.NAMES),
        )

    def _first_page(self, question: Question) -> Gathered:
        scope, rungs = self.catalogue.scopes.of(question.query.rules), rung_count(question.query.k)
        return self._stages[question.placement].matcher.match(
            question, scope, NO_ROWS, rungs, self._scratch.marks
        )

    def _values(self, user: Profile, context: Profile, rows: Rows, steps: Offsets) -> Floats:
        return values_of(
            self._items,
            steps,
            rows,
            self._scratch.slots,
            user.events,
            user.history,
            user.now,
            user.ranking,
            context.likes,
            context.model_likes,
            context.matching,
            context.ranking,
        )

    def _like_disliked(self, user: Profile, rows: Rows) -> Floats:
        """The likeness of each row's title to those of the user's latest dislikes, summed."""
        model = self.model
        known = model.stand_ins[user.disliked[user.disliked < len(model.items)][-RECENT_LIKES:]]
        root_mean = self._values(user, user._replace(model_likes=known), rows, self._title_steps)[0]
        return np.asarray(root_mean**2 * len(known))


class _Scratch(threading.local):
    """Catalogue-sized work space that the compiled loops leave zeroed, so that no request allocates one."""

    def __init__(self, size: int) -> None:
        self.marks = np.zeros(size, np.uint8)
        self.slots = np.zeros(size, np.uint16)


def _joined(first: Array, second: Array) -> Array:
    if not len(first) or not len(second):
        return first if len(first) else second
    return np.concatenate([first, second])
