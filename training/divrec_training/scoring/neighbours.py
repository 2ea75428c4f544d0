"""For each item, the items that go with it. Time and memory grow with the rows, never with all pairs."""

from typing import NamedTuple

import numpy as np

from divrec.catalogue.terms import insert, nearest
from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Ragged, Rows
from divrec.model.contents import Neighbours, Terms
from divrec_training.graph import Graph
from divrec_training.orders import Orders

MAX_RELATED, MAX_TOGETHER, MAX_ALIKE, MAX_REASONS = 100, 150, 20, 50
# Only a user's latest likes, the nearby lines of an order and a sample of an item's rows are paired.
PAIRED_LIKES, PAIRED_LINES, PAIRED_CLICKS = 300, 100, 10
PAIRED_FANS, PAIRED_ORDERS = 2000, 20_000
STEP_NEIGHBOURS = 30
SHRINKAGE = 5.0
# An order counts half once this share of all rows is newer.
ORDER_HALF_LIFE = 0.3
# A best-seller goes with everything, so its strengths are divided by this power of its popularity.
POPULARITY_POWER = 0.15
# Beyond these few, who could be a coincidence, a reason needs this many times the customers of chance.
SPARE_CUSTOMERS, MIN_LIFT = 2, 3.0


class Pairing(NamedTuple):
    """strength(i, j) = from_scales[i] x to_scales[j] x the sum of the weights of the groups that pair them"""

    weights: Floats
    customers: Rows
    from_scales: Floats
    to_scales: Floats
    window: Floats
    """What a pair counts for at each distance within its group; the middle value is distance 0."""
    most: int
    sample: int
    by_customers: bool = False
    """In place of that sum, the number of customers beyond the spare ones."""
    min_strength: float = 0.0


def related(graph: Graph) -> Neighbours:
    """Cosine similarity, shrunk for rare items, in which a user with many likes counts for less."""
    likes = latest_likes(graph).items
    scales = _floats((np.bincount(likes.values, minlength=graph.item_count) + SHRINKAGE) ** -0.5)
    weights, users = _floats(np.maximum(likes.lengths, 1) ** -0.5), np.arange(likes.size, dtype=np.int32)
    return _paired(
        likes, Pairing(weights, users, scales, scales, _flat(PAIRED_LIKES), MAX_RELATED, PAIRED_FANS)
    )


def latest_likes(graph: Graph) -> Orders:
    """Each history as one order."""
    likes = graph.likes
    from_end = likes.starts[1:][likes.owners] - np.arange(len(likes.values))
    users = np.arange(likes.size, dtype=np.int32)
    return Orders(likes.where(from_end <= PAIRED_LIKES), users, np.zeros(likes.size))


def together(orders: Orders, ages: Floats, item_count: int) -> Neighbours:
    """The chance of an item in an order that has the other. Large and old orders count for less."""
    weights = np.exp2(-ages / ORDER_HALF_LIFE) / np.sqrt(orders.items.lengths)
    return _conditional(orders, weights, _flat(PAIRED_LINES), item_count)


def together_lasting(orders: Orders, ages: Floats, item_count: int) -> Neighbours:
    """The same, but it forgets slowly and leans more on small orders."""
    return _conditional(orders, np.exp2(-ages) / orders.items.lengths, _flat(PAIRED_LINES), item_count)


def follows(visits: Orders, ages: Floats, item_count: int) -> Neighbours:
    """The chance of a click soon after the other. One soon before it counts half."""
    distances = np.arange(-PAIRED_CLICKS, PAIRED_CLICKS + 1)
    window = np.where(distances > 0, 1, 0.5) / np.maximum(np.abs(distances), 1)
    return _conditional(visits, np.exp2(-ages / ORDER_HALF_LIFE), _floats(window), item_count)


def two_steps(first: Neighbours, second: Neighbours) -> Neighbours:
    """One step through each table, which reaches items that sparse data has never paired directly."""
    starts, items, strengths = _two_steps(first, second)
    return Neighbours(starts, items.copy(), strengths.copy())


def reasons(orders: Orders, item_count: int) -> Neighbours:
    """The pairs of which "often chosen together" is true, by their customers over what chance would give."""
    lines = orders.items
    partners = np.minimum(lines.lengths - 1, 2 * PAIRED_LINES)[lines.owners]
    # By chance, an item is paired with another in proportion to the lines that each is ordered beside.
    exposures = np.bincount(lines.values, partners, item_count) + 1e-3
    pairing = Pairing(
        weights=np.ones(lines.size, np.float32),
        customers=orders.customers,
        from_scales=_floats(exposures.sum() / exposures),
        to_scales=_floats(1 / exposures),
        window=_flat(PAIRED_LINES),
        most=MAX_REASONS,
        sample=PAIRED_ORDERS,
        by_customers=True,
        min_strength=MIN_LIFT,
    )
    return _paired(lines, pairing)


def alike(terms: Terms, has_events: Flags) -> Neighbours:
    """The items whose terms are most like each one's."""
    lists = terms.of_items.where(has_events[terms.of_items.owners])
    starts, items, strengths = nearest(terms, lists, terms.norms, MAX_ALIKE + 1)
    found = Ragged(starts, items)
    is_other = items != found.owners
    return Neighbours(*found.where(is_other), strengths[is_other])


def _conditional(orders: Orders, weights: np.typing.ArrayLike, window: Floats, item_count: int) -> Neighbours:
    lines, weights = orders.items, _floats(weights)
    totals = np.bincount(lines.values, weights[lines.owners], item_count)
    shrunk = totals + SHRINKAGE * totals.sum() / max(len(lines.values), 1)
    to_scales = _floats((shrunk / shrunk.max()) ** -POPULARITY_POWER)
    return _paired(
        lines,
        Pairing(
            weights, orders.customers, _floats(1 / shrunk), to_scales, window, MAX_TOGETHER, PAIRED_ORDERS
        ),
    )


def _floats(values: np.typing.ArrayLike) -> Floats:
    return np.asarray(values, np.float32)


def _flat(reach: int) -> Floats:
    return np.ones(2 * reach + 1, np.float32)


def _paired(groups: Ragged, pairing: Pairing) -> Neighbours:
    places = Ragged.from_pairs(groups.values, np.arange(len(groups.values)), len(pairing.to_scales))
    starts, items, strengths = _strongest(groups, groups.owners, places, pairing)
    return Neighbours(starts, items.copy(), strengths.copy())


@compiled
def _strongest(groups: Ragged, group_at: Rows, places: Ragged, pairing: Pairing) -> Neighbours:
    """`places` says where each item is in `groups.values`."""
    size, most, window, reach = len(places.starts) - 1, pairing.most, pairing.window, len(pairing.window) // 2
    starts = np.zeros(size + 1, np.int64)
    items, strengths = np.empty(size * most, np.int32), np.empty(size * most, np.float32)
    totals, touched = np.zeros(size, np.float32), np.empty(size + 1, np.int32)
    customers, last_customer = np.zeros(size, np.int32), np.zeros(size, np.int32)
    for item in range(size):
        own = places.values[places.starts[item] : places.starts[item + 1]]
        stride, count = len(own) // pairing.sample + 1, 0
        totals[item] = 1  # never counted as touched
        for place in own[::stride]:
            group = group_at[place]
            weight, customer = np.float32(stride) * pairing.weights[group], pairing.customers[group]
            for at in range(
                max(groups.starts[group], place - reach), min(groups.starts[group + 1], place + reach + 1)
            ):
                other = groups.values[at]
                touched[count] = other
                count += totals[other] == 0
                totals[other] += weight * window[reach + at - place]
                if pairing.by_customers:
                    customers[other] += customers[other] == 0 or last_customer[other] != customer
                    last_customer[other] = customer
        totals[item], customers[item], end = 0, 0, starts[item]
        for other in touched[:count]:
            total = stride * (customers[other] - SPARE_CUSTOMERS) if pairing.by_customers else totals[other]
            strength = total * pairing.to_scales[other] * pairing.from_scales[item]
            if strength >= pairing.min_strength:
                end = insert(items, strengths, starts[item], end, most, other, strength)
            totals[other], customers[other] = 0, 0
        starts[item + 1] = end
    return Neighbours(starts, items[: starts[-1]], strengths[: starts[-1]])


@compiled
def _two_steps(first: Neighbours, second: Neighbours) -> Neighbours:
    size = len(first.starts) - 1
    starts = np.zeros(size + 1, np.int64)
    items, strengths = np.empty(size * MAX_TOGETHER, np.int32), np.empty(size * MAX_TOGETHER, np.float32)
    totals, touched = np.zeros(size, np.float32), np.empty(STEP_NEIGHBOURS**2, np.int32)

    def strongest(table: Neighbours, item: int) -> range:
        return range(table.starts[item], min(table.starts[item] + STEP_NEIGHBOURS, table.starts[item + 1]))

    for item in range(size):
        totals[item], count, end = 1, 0, starts[item]  # never counted as touched
        for step in strongest(first, item):
            for next_step in strongest(second, first.items[step]):
                touched[count] = other = second.items[next_step]
                count += totals[other] == 0
                totals[other] += first.strengths[step] * second.strengths[next_step]
        for other in touched[:count]:
            end = insert(items, strengths, starts[item], end, MAX_TOGETHER, other, totals[other])
            totals[other] = 0
        totals[item], starts[item + 1] = 0, end
    return Neighbours(starts, items[: starts[-1]], strengths[: starts[-1]])
