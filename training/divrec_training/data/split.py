"""Holding out validation rows, and turning rows into the graph that embeddings are fitted to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Floats, Ragged, is_among
from divrec.model.events import Events, Kind
from divrec.ranking.history import fold
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.graph import Graph, Holdout
from divrec_training.searching import counts_up_to

# With fewer users than this to measure after a cut in time, each user's own latest rows are held out.
MIN_MEASURED_USERS = 300


class Histories(NamedTuple):
    """Each user's distinct items, oldest first. The arrays have one value for each like."""

    likes: Ragged
    strengths: Floats
    ages: Floats
    repeats: Floats
    gaps: Floats
    """The mean number of seconds between a like's repeats."""
    fitted: Flags
    hidden: Ragged
    """Bought, returned or disliked."""
    standing: Flags
    """For each row, whether it counts as liking and was not taken back."""

    def graph(self, item_categories: Ragged) -> Graph:
        keep, whole = self.fitted, None if self.fitted.all() else (self.likes, self.strengths)
        return Graph(self.likes.where(keep), self.strengths[keep], self.ages[keep], item_categories, whole)


class Split(NamedTuple):
    kept: Dataset
    holdout: Holdout
    later: Interactions
    """The rows that are not learned from, to be replayed."""
    later_guests: Events


def histories_of(rows: Interactions, user_count: int) -> Histories:
    starts, entries, places, weights = fold(rows.starts(user_count), rows.events)
    met, is_liked = Ragged(starts, entries["item"].copy()), entries["strength"] > 0
    strengths, counts, first, last = (
        entries[name][is_liked] for name in ("strength", "count", "first", "last")
    )
    return Histories(
        likes=met.where(is_liked),
        strengths=strengths,
        ages=ages_of(last, rows),
        repeats=counts.astype(np.float32),
        gaps=((last - first) / np.maximum(counts - 1, 1)).astype(np.float32),
        fitted=rows.fitted[places[is_liked]],
        hidden=met.where(entries["kind"] >= Kind.PURCHASE),
        standing=weights > 0,
    )


def ages_of(times: NDArray[np.float64], rows: Interactions) -> Floats:
    """The share of the rows that are newer than each time, so that a stray date changes little."""
    if rows.times is None:
        return np.zeros(len(times), np.float32)
    fitted = rows.times[rows.fitted]
    return (1 - counts_up_to(times, fitted) / len(fitted)).astype(np.float32)


def split(dataset: Dataset, share: float, random: np.random.Generator) -> Split:
    """Hold out the latest rows, or random ones without timestamps."""
    rows, guests = dataset.interactions, dataset.guest_events
    if rows.times is None:
        draws = random.random(len(rows.user_rows))
        # An order stays whole, and its hash is as good as a draw.
        held = np.where(rows.events["order"], rows.events["order"] / 2**32, draws) < share
        return _apart(dataset, held, held, guests["order"] / 2**32 < share, random)
    cut, enough = np.quantile(rows.times, 1 - share), min(MIN_MEASURED_USERS, len(dataset.user_ids) / 2)
    late, late_guests = rows.times > cut, guests["time"] > cut
    if len((by_time := _apart(dataset, late, late, late_guests, random)).holdout) >= enough:
        return by_time
    lengths = np.bincount(rows.user_rows)
    from_end = lengths.cumsum()[rows.user_rows] - np.arange(len(rows.user_rows))
    # Where users are visits, few return. Those who came after the cut are measured on their last rows.
    is_newcomer = (np.bincount(rows.user_rows, late) == lengths)[rows.user_rows]
    held = late & (~is_newcomer | (from_end <= np.ceil(lengths * share)[rows.user_rows]))
    if len((by_time := _apart(dataset, held, late, late_guests, random)).holdout) >= MIN_MEASURED_USERS:
        return by_time
    held = from_end <= np.floor(lengths * share + random.random(len(lengths)))[rows.user_rows]
    return _apart(dataset, held, held, late_guests, random)


def _apart(
    dataset: Dataset, held: Flags, later: Flags, later_guests: Flags, random: np.random.Generator
) -> Split:
    """`later` rows that are not `held` stay in their users' histories."""
    rows, user_count, guests = dataset.interactions, len(dataset.user_ids), dataset.guest_events
    usable = (fold(rows.starts(user_count), rows.events).weights > 0) & rows.fitted
    if not (usable & ~later).any():
        held = later = np.zeros_like(held)
    known = np.bincount(rows.user_rows[usable & ~held], minlength=user_count) > 0
    keys, kinds = rows.user_rows.astype(np.int64) << 32 | rows.item_rows, rows.events["kind"]
    chosen = held & usable & known[rows.user_rows]
    # An item that was only looked at can still be bought. Looking at it again is nothing new.
    is_new = np.zeros_like(chosen)
    for kind in Kind.PURCHASE, Kind.INTEREST:
        own = chosen & (kinds == kind)
        is_new[own] = ~is_among(keys[own], keys[~held & (kinds >= kind)])
    pairs = np.unique(keys[is_new], return_counts=True)[0]  # with counts, it sorts rather than hashes
    wanted = Ragged.from_pairs(pairs >> 32, pairs & 0xFFFFFFFF, user_count)
    users = random.permutation(np.flatnonzero(wanted.lengths)).astype(np.int32)
    kept = replace(rows, fitted=rows.fitted & ~later).where(~held)
    return Split(
        kept=replace(dataset, interactions=kept, guest_events=guests.compress(~later_guests)),
        holdout=Holdout(users, wanted.take(users)),
        later=rows.where(later),
        later_guests=guests.compress(later_guests),
    )
