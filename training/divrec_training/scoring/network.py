"""The small network that scores a pool, fitted to replayed cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.arrays import Floats
from divrec.model.contents import Network, Scorer
from divrec.ranking.question import Query
from divrec.ranking.score import Inputs
from divrec.recommender import Recommender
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


class Schedule(NamedTuple):
    length: int
    """Of the list whose pool is learned from."""
    min_steps: int
    max_decay: float


# "For you" is a long list to browse. The others are short, and their scorers read twice as many features.
LONG_LIST, SHORT_LIST = Schedule(300, MAX_STEPS, DECAY), Schedule(20, 600, 3.0)


def fit_scorer(
    recommender: Recommender,
    cases: Sequence[Case],
    features: tuple[str, ...],
    schedule: Schedule,
    random: np.random.Generator,
) -> Scorer | None:
    """By a sampled softmax over each case's pool, so that scores are log-chances of being
    chosen. None if too few of the wanted items are in their pools."""
    inputs, stand_ins = Inputs(recommender.model, features), recommender.model.stand_ins
    negatives: list[Floats] = []
    hits, owners, corrections = [], [], []
    for case in cases[:MAX_CASES]:
        question = case.question(recommender, Query(schedule.length))
        rows = case.rows(recommender, question)
        if case.candidates is None:  # a new item among others is judged as its stand-in is
            rows = rows[stand_ins[rows] == rows]
        if not (hit := np.isin(rows, case.wanted, kind="table")).any():
            continue
        values = recommender.features(question, rows, inputs)
        # The top of the pool holds most of the softmax, so it is drawn more often and counted for less.
        chances = 1 / (np.arange(len(rows)) + 30) if case.candidates is None else np.ones(len(rows))
        chances /= chances.sum()
        drawn = chances.cumsum()[:-1].searchsorted(random.random(KEPT_NEGATIVES))
        hits.append(values[hit])
        owners.append(np.full((hit.sum(), 2), (len(negatives), len(case.wanted) ** SIZE_POWER)))
        negatives.append(values[drawn])
        corrections.append(np.log(DRAWN_NEGATIVES * chances[drawn], dtype=np.float32))
    if sum(map(len, hits)) < MIN_HITS:
        return None
    owner_rows, weights = torch.tensor(np.concatenate(owners)).T
    parts = np.concatenate(hits), np.stack(negatives), np.stack(corrections)
    low = np.minimum(parts[0].min(axis=0), parts[1].min(axis=(0, 1)))
    high = np.maximum(parts[0].max(axis=0), parts[1].max(axis=(0, 1)))
    network = _train(
        *map(torch.from_numpy, parts), cases=owner_rows.long(), weights=weights, schedule=schedule
    )
    return Scorer(features, network, np.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)]))


def _train(
    hits: Tensor,
    negatives: Tensor,
    corrections: Tensor,
    *,
    cases: Tensor,
    weights: Tensor,
    schedule: Schedule,
) -> Network:
    spread, centre = torch.std_mean(negatives[:1000].flatten(0, 1), dim=0)
    scale = torch.where(spread > MIN_SPREAD, 1 / spread, 0)
    hits, negatives = hits.sub_(centre).mul_(scale), negatives.sub_(centre).mul_(scale)
    linear, output = nn.Parameter(torch.zeros(len(scale))), nn.Parameter(torch.zeros(HIDDEN))
    hidden = nn.Linear(len(scale), HIDDEN)
    decay = float(np.clip(DECAY * ENOUGH_CASES / len(negatives), DECAY, schedule.max_decay))
    optimiser = torch.optim.AdamW([output, *hidden.parameters()], lr=0.02, weight_decay=decay, fused=True)
    optimiser.add_param_group({"params": [linear], "weight_decay": 0.0})
    steps = min(max(EPOCHS * len(hits) // BATCH, schedule.min_steps), MAX_STEPS)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for batch in torch.multinomial(weights, steps * BATCH, replacement=True).view(steps, BATCH):
        drawn = cases[batch, None] * KEPT_NEGATIVES + torch.randint(KEPT_NEGATIVES, (BATCH, DRAWN_NEGATIVES))
        inputs = torch.cat([hits[batch, None], functional.embedding(drawn, negatives.flatten(0, 1))], dim=1)
        scores = inputs @ linear + hidden(inputs).relu() @ output
        rivals = (scores[:, 1:] - corrections.take(drawn)).logsumexp(1)
        optimiser.zero_grad()
        functional.softplus(rivals - scores[:, 0]).mean().backward()
        optimiser.step()
        rates.step()
    # Standardising the inputs is folded into the weights.
    folded = hidden.weight * scale
    parts = linear * scale, folded, hidden.bias - folded @ centre, output
    return Network(*(part.detach().numpy() for part in parts))
