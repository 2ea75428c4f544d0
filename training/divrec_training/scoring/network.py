"""The small network that scores a pool, fitted to replayed cases."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Offsets
from divrec.model.contents import Network, Scorer
from divrec.ranking.features.table import Inputs
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from divrec_training.adam import BETA_1, BETA_2, EPSILON
from divrec_training.replay import Case

MAX_CASES = 10_000
MIN_HITS = 200
HIDDEN = 24
# Weight decay grows once there are fewer cases than this, which are soon memorised.
DECAY, ENOUGH_CASES = 0.5, 3000
# An input that varies less than this is ignored. Others are believed this far beyond their observed range.
MIN_SPREAD, MARGIN = 2e-3, 0.1
# A hit counts for the number of wanted items to this power. Recall asks for -1, which is noisier.
SIZE_POWER = -0.75
KEPT_NEGATIVES, DRAWN_NEGATIVES = 192, 64
EPOCHS, MAX_STEPS, BATCH = 40, 1200, 256
LEARNING_RATE = 0.02


class Schedule(NamedTuple):
    length: int
    """Of the list whose pool is learned from."""
    min_steps: int
    max_decay: float


# "For you" is a long list to browse. The others are short, and their scorers read twice as many features.
LONG_LIST, SHORT_LIST = Schedule(300, MAX_STEPS, DECAY), Schedule(20, 600, 3.0)


class Examples(NamedTuple):
    hits: Floats
    """The features of each wanted item that is in its case's pool."""
    cases: Offsets
    """For each hit."""
    weights: NDArray[np.float64]
    negatives: Floats
    """Cases x KEPT_NEGATIVES x features, drawn from each pool."""
    corrections: Floats
    """For each negative, the log of how often it is expected among DRAWN_NEGATIVES."""


class Weights(NamedTuple):
    """Views of one array, so that a step of Adam is one loop."""

    flat: Floats
    first: Floats
    """The inputs and then the bias x the hidden units and then the linear part."""
    output: Floats

    @classmethod
    def zeros(cls, inputs: int) -> "Weights":
        flat = np.zeros((inputs + 1) * (HIDDEN + 1) + HIDDEN, np.float32)
        return cls(flat, flat[:-HIDDEN].reshape(inputs + 1, HIDDEN + 1), flat[-HIDDEN:])


def examples_of(
    recommender: Recommender,
    cases: Sequence[Case],
    features: tuple[str, ...],
    schedule: Schedule,
    random: np.random.Generator,
) -> Examples | None:
    """None if too few of the wanted items are in their pools."""
    inputs, stand_ins, cases = (
        Inputs(recommender.model, features),
        recommender.model.stand_ins,
        cases[:MAX_CASES],
    )
    negatives = np.empty((len(cases), KEPT_NEGATIVES, len(features)), np.float32)
    corrections, query = np.empty(negatives.shape[:2], np.float32), Query(schedule.length)
    hits: list[Floats] = []
    weights, is_wanted = [], np.zeros(len(stand_ins), np.bool_)
    for case in cases:
        question = case.question(recommender, query)
        rows = case.rows(recommender, question)
        if case.candidates is None:  # a new item among others is judged as its stand-in is
            rows = rows[stand_ins.take(rows) == rows]
        is_wanted[case.wanted] = True
        (found,) = is_wanted.take(rows).nonzero()
        is_wanted[case.wanted] = False
        if not len(found):
            continue
        values = recommender.features(question, rows, inputs)
        edges, logs = _chances(len(rows), is_ranked=case.candidates is None)
        drawn = edges.searchsorted(random.random(KEPT_NEGATIVES))
        negatives[len(hits)], corrections[len(hits)] = values[drawn], logs.take(drawn)
        hits.append(values[found])
        weights.append(len(case.wanted) ** SIZE_POWER)
    if sum(counts := [len(each) for each in hits]) < MIN_HITS:
        return None
    owners, kept = np.repeat(np.arange(len(hits)), counts), slice(len(hits))
    return Examples(
        np.concatenate(hits), owners, np.take(weights, owners), negatives[kept], corrections[kept]
    )


@lru_cache(256)
def _chances(size: int, is_ranked: bool) -> tuple[NDArray[np.float64], Floats]:
    """For a pool, the edges between its items' chances of being drawn, and their corrections."""
    # The top of the pool holds most of the softmax, so it is drawn more often and counted for less.
    chances = 1 / (np.arange(size) + 30) if is_ranked else np.ones(size)
    chances /= chances.sum()
    return chances.cumsum()[:-1], np.log(DRAWN_NEGATIVES * chances, dtype=np.float32)


def fit_scorer(
    examples: Examples, features: tuple[str, ...], schedule: Schedule, random: np.random.Generator
) -> Scorer:
    """By a sampled softmax over each case's pool, so that scores are log-chances of being chosen.

    It hardly needs the interpreter's lock, so it can run beside other work.
    """
    hits, negatives, size = examples.hits, examples.negatives, len(features)
    low = np.minimum(hits.min(axis=0), negatives.min(axis=0).min(axis=0))
    high = np.maximum(hits.max(axis=0), negatives.max(axis=0).max(axis=0))
    sample = negatives[:1000].reshape(-1, size)
    centre, spread = sample.mean(axis=0, dtype=np.float64), sample.std(axis=0, dtype=np.float64)
    scale = (spread > MIN_SPREAD) / np.maximum(spread, MIN_SPREAD)

    weights, decays = Weights.zeros(size), Weights.zeros(size)
    weights.first[:, :HIDDEN] = random.uniform(-1, 1, (size + 1, HIDDEN)) / np.sqrt(size)
    decay = np.clip(DECAY * ENOUGH_CASES / len(negatives), DECAY, schedule.max_decay)
    decays.first[:, :HIDDEN] = decays.output[:] = decay
    steps = min(max(EPOCHS * len(hits) // BATCH, schedule.min_steps), MAX_STEPS)
    batches = random.choice(len(hits), (steps, BATCH), p=examples.weights / examples.weights.sum())
    draws = random.integers(KEPT_NEGATIVES, size=(steps, BATCH, DRAWN_NEGATIVES), dtype=np.uint8)
    standard = np.array([centre, scale], np.float32)
    _train(weights, Weights.zeros(size), decays.flat, examples, standard, batches, draws)

    # Standardising the inputs is folded into the weights.
    folded = weights.first[:-1].T * scale
    hidden, linear = folded[:HIDDEN], folded[HIDDEN]
    parts = linear, hidden, weights.first[-1, :HIDDEN] - hidden @ centre, weights.output
    network = Network(*(np.array(part, np.float32, order="C") for part in parts))
    return Scorer(features, network, np.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)]))


@compiled
def _train(
    weights: Weights,
    slopes: Weights,
    decays: Floats,
    examples: Examples,
    standard: Floats,
    batches: Offsets,
    draws: NDArray[np.uint8],
) -> None:
    """AdamW, with a rate that falls to zero."""
    means, squares = np.zeros(len(decays), np.float32), np.zeros(len(decays), np.float32)
    for step in range(len(batches)):
        add_slopes(slopes, weights, examples, standard, batches[step], draws[step])
        rate = LEARNING_RATE * (1 - step / len(batches))
        mean_scale, square_scale = 1 / (1 - BETA_1 ** (step + 1.0)), 1 / (1 - BETA_2 ** (step + 1.0))
        for at in range(len(decays)):
            slope, slopes.flat[at] = slopes.flat[at], 0
            means[at] += (1 - BETA_1) * (slope - means[at])
            squares[at] += (1 - BETA_2) * (slope * slope - squares[at])
            way = mean_scale * means[at] / (math.sqrt(square_scale * squares[at]) + EPSILON)
            weights.flat[at] -= rate * (way + decays[at] * weights.flat[at])


@compiled
def add_slopes(
    slopes: Weights,
    weights: Weights,
    examples: Examples,
    standard: Floats,
    batch: Offsets,
    draws: NDArray[np.uint8],
) -> None:
    """Of the mean cross entropy of a batch of hits, each among the negatives that were drawn for it.

    `standard` has the inputs' centres and scales. A hit at a time keeps all the work in the cache.
    """
    size, negatives, output = examples.hits.shape[1], examples.negatives, weights.output
    inputs, units = (
        np.empty((1 + DRAWN_NEGATIVES, size + 1), np.float32),
        np.empty((1 + DRAWN_NEGATIVES, HIDDEN + 1), np.float32),
    )
    odds, own_slopes = np.empty(1 + DRAWN_NEGATIVES, np.float32), np.empty((size + 1, HIDDEN + 1), np.float32)
    times, distinct = np.zeros(KEPT_NEGATIVES, np.float32), np.empty(2 + DRAWN_NEGATIVES, np.uint8)
    zero, output_slopes = np.float32(0), slopes.output
    hits, corrections = examples.hits, examples.corrections
    for row in range(len(inputs)):
        inputs[row, size] = 1
    for number in range(len(batch)):
        hit, case, count = batch[number], examples.cases[batch[number]], 1
        # Row 0 is the hit. A negative that was drawn twice has one row, and counts twice.
        for at in range(DRAWN_NEGATIVES):
            distinct[count] = drawn = draws[number, at]
            count += times[drawn] == 0
            times[drawn] += 1
        for column in range(size):
            inputs[0, column] = (hits[hit, column] - standard[0, column]) * standard[1, column]
        for row in range(1, count):
            drawn = distinct[row]
            for column in range(size):
                inputs[row, column] = (negatives[case, drawn, column] - standard[0, column]) * standard[
                    1, column
                ]
        ahead = min(number + 1, len(batch) - 1)  # its negatives are fetched during the work on this one
        next_case = examples.cases[batch[ahead]]

        np.dot(inputs[:count], weights.first, units[:count])
        top, total = np.float32(-np.inf), zero
        for row in range(count):
            score = units[row, HIDDEN] - (corrections[case, distinct[row]] if row else zero)
            for unit in range(HIDDEN):
                score += output[unit] * max(units[row, unit], zero)
            odds[row], top = score, max(top, score)
        for row in range(count):
            odds[row] = math.exp(odds[row] - top)
            if row:
                odds[row], times[distinct[row]] = odds[row] * times[distinct[row]], 0
            total += odds[row]
            for column in range(0, size + 15, 16):
                prefetch(negatives, (next_case * KEPT_NEGATIVES + draws[ahead, row - 1]) * size + column)

        for row in range(count):
            units[row, HIDDEN] = slope = np.float32((odds[row] / total - (row == 0)) / len(batch))
            for unit in range(HIDDEN):
                output_slopes[unit] += slope * max(units[row, unit], zero)
                units[row, unit] = slope * output[unit] * np.float32(units[row, unit] > 0)
        np.dot(inputs[:count].T, units[:count], own_slopes)
        for column in range(size + 1):
            for unit in range(HIDDEN + 1):
                slopes.first[column, unit] += own_slopes[column, unit]
