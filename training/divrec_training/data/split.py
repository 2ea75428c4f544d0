"""Holding out validation rows, and folding rows into histories."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Floats, Ragged, starts_of
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.graph import Graph, Holdout

# With fewer returning users than this after a cut in time, each user's own latest rows are held out.
MIN_RETURNING_USERS = 300


class Histories(NamedTuple):
    """Each user's distinct items, oldest first."""

    likes: Ragged
    strengths: Floats
    ages: Floats
    repeats: Floats
    fitted: Flags
    passed: Ragged

    def graph(self, item_categories: Ragged) -> Graph:
        keep = self.fitted
        return Graph(self.likes.where(keep), self.strengths[keep], self.ages[keep], item_categories)


def histories_of(rows: Interactions, user_count: int) -> Histories:
    """A repeated item takes the place of its last row and the weight of its strongest."""
    keys = _pair_keys(rows)
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    repeats = np.diff(firsts, append=len(keys))
    lasts = order[firsts + repeats - 1]
    by_place = np.argsort(lasts)
    strengths = np.maximum.reduceat(rows.weights[order], firsts)[by_place]
    fitted = np.logical_or.reduceat(rows.fitted[order], firsts)[by_place]
    lasts, liked = lasts[by_place], strengths > 0
    seen = Ragged(starts_of(np.bincount(rows.user_rows[lasts], minlength=user_count)), rows.item_rows[lasts])
    ages = np.zeros(len(lasts), np.float32)
    if rows.times is not None:
        _, places, counts = np.unique(rows.times, return_inverse=True, return_counts=True)
        ages = (1 - counts.cumsum() / len(keys)).astype(np.float32)[places[lasts]]
    repeats = repeats[by_place].astype(np.float32)
    return Histories(
        seen.where(liked), strengths[liked], ages[liked], repeats[liked], fitted[liked], seen.where(~liked)
    )


def split(dataset: Dataset, share: float, random: np.random.Generator) -> tuple[Interactions, Holdout]:
    """The rows to fit, and the rest as a holdout: the latest rows, or random ones without timestamps."""
    rows, user_count = dataset.interactions, len(dataset.user_ids)
    if rows.times is None:
        return _apart(rows, random.random(len(rows.user_rows)) < share, user_count, random)
    cut = _apart(rows, rows.times > np.quantile(rows.times, 1 - share), user_count, random)
    if len(cut[1]) >= min(MIN_RETURNING_USERS, user_count / 2):
        return cut
    lengths = np.bincount(rows.user_rows)
    from_end = lengths.cumsum()[rows.user_rows] - np.arange(len(rows.user_rows))
    held_counts = np.floor(lengths * share + random.random(len(lengths)))
    return _apart(rows, from_end <= held_counts[rows.user_rows], user_count, random)


def _apart(
    rows: Interactions, held: Flags, user_count: int, random: np.random.Generator
) -> tuple[Interactions, Holdout]:
    usable = (rows.weights > 0) & rows.fitted
    if not (usable & ~held).any():
        held = np.zeros_like(held)
    known = np.bincount(rows.user_rows[usable & ~held], minlength=user_count) > 0
    keys = _pair_keys(rows)
    pairs = np.setdiff1d(keys[held & usable & known[rows.user_rows]], keys[~held])
    wanted = Ragged.from_pairs(pairs >> 32, pairs & 0xFFFFFFFF, user_count)
    users = random.permutation(np.flatnonzero(wanted.lengths)).astype(np.int32)
    return rows.where(~held), Holdout(users, wanted.take(users))


def _pair_keys(rows: Interactions) -> NDArray[np.int64]:
    return rows.user_rows.astype(np.int64) << 32 | rows.item_rows
