"""Each user's clicks, purchases, conversion, revenue and categories since their first list."""

from enum import IntEnum

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged, Rows
from divrec.model.attributes import LARGEST_NUMBER
from divrec.model.events import USUAL_TYPES, EventRules, Kind, plain
from divrec.results.statistics import Values
from divrec.storage.outcomes import Outcomes, Part

METRICS = ("clicks", "purchases", "conversion", "revenue", "categories")
# A part has about this many users and events, so that Python's work on it holds up no list for long.
PART_ROWS = 3000
FIRST_PART_USERS = 100
# They pull lists as a purchase does, but a review of a purchase is not a second one.
_OPINIONS = ("like", "liked", "thumbsup", "rate", "rated", "rating", "review")


class Role(IntEnum):
    NONE = 0
    CLICK = 1
    PURCHASE = 2
    RETURN = 3
    UNTYPED = 4
    """A purchase, unless it is a rating."""


def role_of(event_type: str, rules: EventRules) -> Role:
    """A usual name means the same for every model, even one whose strongest type is a view."""
    if not (name := plain(event_type)):
        return Role.UNTYPED
    meaning = USUAL_TYPES.get(name) or rules.meaning(name)
    if not meaning or name in _OPINIONS:
        return Role.NONE
    if name in USUAL_TYPES and meaning == USUAL_TYPES["click"]:
        return Role.CLICK
    return {Kind.PURCHASE: Role.PURCHASE, Kind.RETURN: Role.RETURN}.get(meaning[0], Role.NONE)


def read_figures(outcomes: Outcomes, catalogue: Catalogue) -> tuple[Rows, dict[str, Values]]:
    """Each user's arm, and their value of each metric."""
    tally, user_count = _Tally(catalogue), FIRST_PART_USERS
    arms, figures = [np.zeros(0, np.int32)], [np.zeros((len(METRICS), 0))]
    # Types are free text. Once a spelling has been met, the database counts or skips its events by itself.
    while part := outcomes.read(user_count, tally.types(Role.CLICK), tally.types(Role.NONE)):
        arms.append(np.array(part.arms, np.int32))
        figures.append(tally.figures(part))
        fitting = user_count * PART_ROWS // (len(part.user_ids) + len(part.item_ids))
        user_count = max(min(fitting, 2 * user_count, PART_ROWS), 1)
    return np.concatenate(arms), dict(zip(METRICS, np.concatenate(figures, axis=1), strict=True))


class _Tally:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._rules = catalogue, catalogue.model.event_rules
        self._prices, self._categories = _prices(catalogue), _named_categories(catalogue)
        self._roles: dict[str, Role] = {}

    def types(self, role: Role) -> list[str]:
        return [name for name, its_role in self._roles.items() if its_role is role]

    def figures(self, part: Part) -> Values:
        """A row for each of METRICS, and a column for each user."""
        self._roles |= {name: role_of(name, self._rules) for name in set(part.types) - self._roles.keys()}
        size, places = len(part.user_ids), {user_id: at for at, user_id in enumerate(part.user_ids)}
        users = np.fromiter(map(places.__getitem__, part.event_user_ids), np.int64)
        roles = np.fromiter(map(self._roles.__getitem__, part.types), np.int8)
        ratings, quantities, values = np.array([part.ratings, part.quantities, part.values], np.float64)
        items = self._catalogue.find(part.item_ids)

        is_sale = (roles == Role.PURCHASE) | ((roles == Role.UNTYPED) & np.isnan(ratings))
        quantities = np.where(np.isnan(quantities), 1, quantities)
        bought, returned = is_sale & (quantities > 0), (is_sale & (quantities < 0)) | (roles == Role.RETURN)
        money = np.where(np.isnan(values), self._prices[items] * quantities, values)
        if returned.any():  # one takes back only what was bought in the experiment
            pairs = users * (self._catalogue.size + 1) + items
            returned &= np.isin(pairs, pairs[bought])
        revenue = np.bincount(users, np.where(returned, -np.abs(money), money * bought), size).clip(min=0)

        known = bought & (items >= 0)
        categories, count = self._categories.take(items[known]), self._catalogue.category_count
        distinct = np.unique(users[known][categories.owners] * count + categories.values)
        clicks = np.bincount(users[roles == Role.CLICK], minlength=size) + part.clicks
        purchases = np.bincount(users[bought], minlength=size)
        return np.stack(
            [clicks, purchases, purchases > 0, revenue, np.bincount(distinct // count, minlength=size)],
            dtype=np.float64,
        )


def _prices(catalogue: Catalogue) -> Values:
    """By row, and 0 without one. The last is for unknown items."""
    names = catalogue.model.attributes.names
    name = next((name for name in names if name.casefold() == "price"), "price")
    of_items, pairs = catalogue.fields.numbering((name,))
    prices = np.zeros(catalogue.size + 1)
    prices[of_items.owners] = np.where(pairs.imag < LARGEST_NUMBER, pairs.imag, 0)[of_items.values]
    return prices


def _named_categories(catalogue: Catalogue) -> Ragged:
    """Without the clusters that a model makes up for items that have no category."""
    of_items, first_cluster, end_cluster = catalogue.named_categories
    return of_items.where((of_items.values < first_cluster) | (of_items.values >= end_cluster))
