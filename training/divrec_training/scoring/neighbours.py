"""For each item, the items that go with it. Time and memory grow with the rows, never with all pairs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from divrec.catalogue.terms import insert, nearest
from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Flags, Floats, Ragged, Rows, starts_of
from divrec.model.contents import Neighbours, Terms
from divrec_training.distributed import in_threads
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
# Strengths are first sorted roughly, by their leading bits: into 32 buckets for each halving.
BUCKETS, BUCKET_SHIFT = 256, 18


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
    return _in_blocks(partial(_two_steps, first, second), len(first.starts) - 1, MAX_TOGETHER)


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

    def block(first: int, end: int) -> Neighbours:
        own = Ragged(lists.starts[first : end + 1], lists.values)
        return nearest(terms, own, terms.norms[first:end], MAX_ALIKE + 1)

    starts, items, strengths = _joined(in_threads(block, lists.size))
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
    fill = partial(_strongest, groups, groups.owners, places, pairing)
    return _in_blocks(fill, places.size, pairing.most)


def _in_blocks(fill: Callable[[int, int, Neighbours], None], size: int, most: int) -> Neighbours:
    """`fill(first, most, table)` writes the lists of the items from `first` on, where there is room."""

    def block(first: int, end: int) -> Neighbours:
        starts, room = np.zeros(end - first + 1, np.int64), (end - first) * most
        fill(first, most, table := Neighbours(starts, np.empty(room, np.int32), np.empty(room, np.float32)))
        return Neighbours(starts, table.items[: starts[-1]], table.strengths[: starts[-1]])

    return _joined(in_threads(block, size))


def _joined(blocks: list[Neighbours]) -> Neighbours:
    starts, items, strengths = zip(*blocks, strict=True)
    lengths = np.concatenate([np.diff(each) for each in starts])
    return Neighbours(starts_of(lengths), np.concatenate(items), np.concatenate(strengths))


@compiled
def _strongest(
    groups: Ragged, group_at: Rows, places: Ragged, pairing: Pairing, first: int, most: int, table: Neighbours
) -> None:
    """`places` says where each item is in `groups.values`. Unsigned indices spare a check for each pair."""
    size, window, reach = len(places.starts) - 1, pairing.window, len(pairing.window) // 2
    totals, touched, found = (
        np.zeros(size, np.float32),
        np.empty(size + 1, np.int32),
        np.empty(size, np.float32),
    )
    customers, last_customer = np.zeros(size, np.int32), np.zeros(size, np.int32)
    for row in range(len(table.starts) - 1):
        item, count, kept = first + row, 0, 0
        stride = (places.starts[item + 1] - places.starts[item]) // pairing.sample + 1
        totals[item] = 1  # never counted as touched
        for own in range(places.starts[item], places.starts[item + 1], stride):
            ahead = places.values[min(own + 4, len(places.values) - 1)]
            prefetch(group_at, ahead)
            prefetch(groups.values, ahead)
            place = places.values[own]
            group = group_at[place]
            weight, customer = np.float32(stride) * pairing.weights[group], pairing.customers[group]
            near = range(
                max(groups.starts[group], place - reach), min(groups.starts[group + 1], place + reach + 1)
            )
            for at in near:
                touched[np.uint64(count)] = other = np.uint32(groups.values[np.uint64(at)])
                total = totals[other]
                count += total == 0
                totals[other] = total + weight * window[np.uint64(reach + at - place)]
            if pairing.by_customers:
                for at in near:
                    other = np.uint32(groups.values[np.uint64(at)])
                    customers[other] += (customers[other] == 0) | (last_customer[other] != customer)
                    last_customer[other] = customer
        totals[item], customers[item] = 0, 0
        for at in range(count):
            other = np.uint32(touched[at])
            total, totals[other] = totals[other], 0
            if pairing.by_customers:
                total, customers[other] = np.float32(stride * (customers[other] - SPARE_CUSTOMERS)), 0
            strength = total * pairing.to_scales[other] * pairing.from_scales[item]
            touched[np.uint64(kept)], found[np.uint64(kept)] = other, strength
            kept += strength >= pairing.min_strength
        _keep_strongest(table, row, most, touched[:kept], found[:kept])


@compiled
def _two_steps(one: Neighbours, two: Neighbours, first: int, most: int, table: Neighbours) -> None:
    totals = np.zeros(len(one.starts) - 1, np.float32)
    touched, found = np.empty(STEP_NEIGHBOURS**2, np.int32), np.empty(STEP_NEIGHBOURS**2, np.float32)
    for row in range(len(table.starts) - 1):
        item, count = first + row, 0
        totals[item] = 1  # never counted as touched
        steps = range(one.starts[item], min(one.starts[item] + STEP_NEIGHBOURS, one.starts[item + 1]))
        for step in steps:
            for offset in range(0, STEP_NEIGHBOURS + 15, 16):
                prefetch(two.items, two.starts[one.items[step]] + offset)
                prefetch(two.strengths, two.starts[one.items[step]] + offset)
        for step in steps:
            between, strength = one.items[step], one.strengths[step]
            for at in range(
                two.starts[between], min(two.starts[between] + STEP_NEIGHBOURS, two.starts[between + 1])
            ):
                touched[np.uint64(count)] = other = np.uint32(two.items[np.uint64(at)])
                total = totals[other]
                count += total == 0
                totals[other] = total + strength * two.strengths[np.uint64(at)]
        totals[item] = 0
        for at in range(count):
            found[at], totals[np.uint32(touched[at])] = totals[np.uint32(touched[at])], 0
        _keep_strongest(table, row, most, touched[:count], found[:count])


@compiled
def _keep_strongest(table: Neighbours, row: int, most: int, items: Rows, strengths: Floats) -> None:
    """As the table's next list. The earlier item wins a tie. No strength is negative."""
    bits, top = strengths.view(np.int32), 0
    for at in range(len(bits)):
        top = max(top, bits[at])
    # Most items are in buckets that are not needed, and the others reach `insert` nearly in order.
    starts = np.zeros(BUCKETS + 1, np.int32)
    for at in range(len(bits)):
        starts[np.uint64(min((top - bits[at]) >> BUCKET_SHIFT, BUCKETS - 1) + 1)] += 1
    needed = 0
    for needed in range(1, BUCKETS + 1):
        starts[needed] += starts[needed - 1]
        if starts[needed] >= most or starts[needed] == len(bits):
            break
    order = np.empty(starts[needed], np.int32)
    for at in range(len(bits)):
        bucket = min((top - bits[at]) >> BUCKET_SHIFT, BUCKETS - 1)
        if bucket < needed:
            order[starts[bucket]] = at
            starts[bucket] += 1
    first = end = table.starts[row]
    for at in order:
        end = insert(table.items, table.strengths, first, end, most, items[at], strengths[at])
    table.starts[row + 1] = end
