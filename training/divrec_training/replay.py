"""Held-out rows as the questions that each placement would have been asked, with what was then chosen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from divrec.model.arrays import NO_ROWS, Ragged, Rows
from divrec.model.contents import Model
from divrec.model.events import NO_EVENTS, Events
from divrec.ranking.history import fold
from divrec.ranking.profile import profile_of
from divrec.ranking.question import Query, Question
from divrec.ranking.rungs import ENDS
from divrec.ranking.select import Pool
from divrec.recommender import Recommender
from divrec_training.data.dataset import Interactions
from divrec_training.graph import Holdout
from divrec_training.orders import VISIT_SECONDS, best_orders, steps_of

MAX_CASES = 16_000
# So that a few busy users do not decide the weights.
CASES_PER_USER = 4
# An order is asked about up to this many times: half from one item, and half from up to this many.
DRAWS_PER_ORDER, LARGEST_BASKET = 6, 8
NEW_CANDIDATES, NEWEST_SHARE = 400, 0.3


class Case(NamedTuple):
    placement: str
    task: str
    """The name under which it is reported."""
    customer: int
    """Cases with the same one are not independent."""
    wanted: Rows
    user_row: int | None = None
    newer: Events = NO_EVENTS
    """What the user had done between the model's rows and the question."""
    now: float = 0.0
    basket: Rows = NO_ROWS
    candidates: Rows | None = None
    """If given, these are ranked in place of the sources'."""

    def question(self, recommender: Recommender, query: Query) -> Question:
        model, stand_ins = recommender.model, recommender.catalogue.inventory.stand_ins
        events = NO_EVENTS if self.user_row is None else model.events_of(self.user_row)
        if len(self.newer):
            events = np.concatenate([events, self.newer], dtype=events.dtype)
        user = profile_of(model, stand_ins, events, self.user_row, changed=bool(len(self.newer)))
        query = query._replace(include_seen=self.placement in ("next", "own_basket"))
        question = recommender.question(user._replace(now=max(user.now, self.now)), query, self.basket)
        return question._replace(placement=self.placement)

    def rows(self, recommender: Recommender, question: Question) -> Rows:
        return recommender.match(question) if self.candidates is None else self.candidates

    def pool(self, recommender: Recommender, question: Question) -> Pool:
        if (rows := self.candidates) is None:
            return recommender.pool(question)
        return Pool(rows, recommender.score(question, rows), np.full(len(ENDS), len(rows)))


def for_you_cases(holdout: Holdout) -> list[Case]:
    users = holdout.users[:MAX_CASES].tolist()
    return [Case("for_you", "for you", user, holdout.wanted.at(at), user) for at, user in enumerate(users)]


class Replay:
    """`later` rows have the model's item rows. `model_rows` has each of their users' row in the model, or -1.

    Every list of cases is in random order.
    """

    def __init__(
        self, model: Model, later: Interactions, model_rows: Rows, guests: Events, seed: int
    ) -> None:
        self._model, self._later, self._model_rows, self._guests = model, later, model_rows, guests
        self._random, self._starts = np.random.default_rng(seed), later.starts(len(model_rows))
        self._liked = (fold(self._starts, later.events).weights > 0) & model.offered[later.item_rows]

    def cases(self) -> dict[str, list[Case]]:
        basket, own_basket = self._baskets()
        return {"next": self._next(), "basket": basket, "own_basket": own_basket, "new": self.new()}

    def _next(self) -> list[Case]:
        """Each order or click, from all that the user had done before it."""
        later, times = self._later, self._later.events["time"]
        firsts = np.flatnonzero(steps_of(later.user_rows, later.events))
        ends, users = np.append(firsts[1:], len(times)), later.user_rows[firsts]
        usable = np.diff(np.append(0, self._liked.cumsum())[np.append(firsts, len(times))]) > 0
        usable &= (firsts > self._starts[users]) | (self._model_rows[users] >= 0)
        cases = []
        for step in self._sample(np.flatnonzero(usable), users[usable]).tolist():
            first, user = firsts[step], int(users[step])
            wanted = np.unique(later.item_rows[first : ends[step]][self._liked[first : ends[step]]])
            newer = later.events[self._starts[user] : first]
            # The question comes at some time between the last event and the wanted one.
            now = self._random.uniform(times[first - 1], times[first]) if len(newer) else 0.0
            is_click = len(newer) and times[first] - times[first - 1] <= VISIT_SECONDS
            task = "session" if is_click and "follows" in self._model.neighbours else "again"
            cases.append(Case("next", task, user, wanted, self._model_row(user), newer, now))
        return cases

    def _baskets(self) -> tuple[list[Case], list[Case]]:
        """The rest of an order from some of its items: for anyone, and for the user who placed it."""
        later, guests, random = self._later, self._guests, self._random
        guests = guests.compress(self._model.offered[guests["item"]])
        orders = best_orders(later.user_rows[self._liked], later.events.compress(self._liked), guests)
        if orders is None:
            return [], []
        several = np.flatnonzero(orders.items.lengths > 1)
        chosen = self._sample(several, orders.customers[several])
        draws = np.minimum(orders.items.lengths[chosen], DRAWS_PER_ORDER)
        anonymous, own = [], []
        for order in random.permutation(np.repeat(chosen, draws))[:MAX_CASES].tolist():
            items, user = orders.items.at(order), int(orders.customers[order])
            size = 1 if random.random() < 0.5 else random.integers(1, min(len(items), LARGEST_BASKET + 1))
            places = random.permutation(len(items))
            basket, wanted = items[np.sort(places[:size])], items[places[size:]]
            anonymous.append(
                Case("basket", "together" if size == 1 else "basket", user, wanted, basket=basket)
            )
            if user >= 0 and (user_row := self._model_row(user)) is not None:
                events = later.events[self._starts[user] : self._starts[user + 1]]
                newer = events[: events["time"].searchsorted(now := orders.times[order])]
                own.append(
                    Case("own_basket", "basket, with a user", user, wanted, user_row, newer, now, basket)
                )
        return anonymous, own[: MAX_CASES // 2]

    def new(self) -> list[Case]:
        """Which of the items without events each user went on to choose."""
        model, later = self._model, self._later
        is_new = model.is_new & model.offered
        chose = self._liked & is_new[later.item_rows] & (self._model_rows[later.user_rows] >= 0)
        rivals, cases = np.flatnonzero(is_new).astype(np.int32), []
        for user in self._random.permutation(np.unique(later.user_rows[chose]))[: MAX_CASES // 4].tolist():
            span = slice(self._starts[user], self._starts[user + 1])
            had = model.events_of(self._model_rows[user])["item"]
            if not len(wanted := np.setdiff1d(later.item_rows[span][chose[span]], had)[:NEW_CANDIDATES]):
                continue
            drawn = self._random.choice(rivals, min(len(rivals), NEW_CANDIDATES), replace=False)
            candidates = self._random.permutation(np.union1d(np.setdiff1d(drawn, had), wanted))
            cases.append(Case("new", "new", user, wanted, self._model_row(user), candidates=candidates))
        return cases

    def _sample(self, choices: np.typing.NDArray[np.intp], customers: Rows) -> np.typing.NDArray[np.intp]:
        """Up to CASES_PER_USER of each customer's, which are together: the first, and others at random."""
        is_first = np.diff(customers, prepend=np.iinfo(np.int32).min // 2) != 0
        groups = np.cumsum(is_first) - 1
        keep = is_first | (
            self._random.random(len(choices)) * np.bincount(groups)[groups] < CASES_PER_USER - 1
        )
        return self._random.permutation(choices[keep])[:MAX_CASES]

    def _model_row(self, user: int) -> int | None:
        return None if self._model_rows[user] < 0 else int(self._model_rows[user])


def with_newest_unsold(model: Model) -> Model:
    """As if the latest arrivals had no events yet.

    Real new items are too few to learn from: a scorer would only memorise which of them sold.
    """
    titles, ages = model.neighbours["title"], model.statistics.values[:, model.statistics.names.index("age")]
    described = np.flatnonzero(np.diff(titles.starts))
    shuffled = np.random.default_rng(0).permutation(described)
    newest = shuffled[np.argsort(ages[shuffled], kind="stable")][: int(NEWEST_SHARE * len(described))]
    is_known = np.ones(len(ages), np.bool_)
    is_known[newest] = False
    alike = Ragged(titles.starts, titles.items).where(is_known[titles.items])
    newest = newest[alike.lengths[newest] > 0]
    stand_ins = np.arange(len(ages), dtype=np.int32)
    stand_ins[newest] = alike.values[alike.starts[newest]]
    return replace(model, stand_ins=stand_ins, offered=model.offered & ~model.is_new)
