"""The small network that scores a pool, fitted to held-out likes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.arrays import Floats
from divrec.model.parts import Network
from divrec.ranking.score import USER_FEATURES
from divrec.recommender import Recommender
from divrec_training.graph import Holdout
from divrec_training.scoring.signals import STATISTICS

FEATURES = (*USER_FEATURES, *STATISTICS)
LIST_LENGTH = 300
MAX_USERS = 10_000
MIN_HITS = 200
HIDDEN = 24
KEPT_NEGATIVES, DRAWN_NEGATIVES = 192, 48
STEPS, BATCH = 1200, 256


def match_only() -> Network:
    """Scores by the matching tower alone."""
    hidden = np.zeros((0, len(FEATURES)), np.float32)
    return Network(
        np.eye(len(FEATURES), dtype=np.float32)[0], hidden, hidden[:, 0].copy(), hidden[:, 0].copy()
    )


def fit_network(
    recommender: Recommender, holdout: Holdout, ignored: tuple[str, ...], random: np.random.Generator
) -> Network:
    """By a sampled softmax over each user's pool, so that scores are log-chances of being liked next."""
    negatives: list[Floats] = []
    hits, owners, corrections = [], [], []
    holdout = holdout.part(stop=MAX_USERS)
    for place, user in enumerate(holdout.users.tolist()):
        profile, wanted = recommender.profile(user), holdout.wanted.at(place)
        rows = recommender.candidates(profile, LIST_LENGTH).rows
        if not (hit := np.isin(rows, wanted, kind="table")).any():
            continue
        inputs = recommender.features(profile, rows).T
        # The top of the pool holds most of the softmax, so it is drawn more often and counted for less.
        chances = 1 / (np.arange(len(rows)) + 30)
        chances /= chances.sum()
        drawn = chances.cumsum()[:-1].searchsorted(random.random(KEPT_NEGATIVES))
        hits.append(inputs[hit])
        owners.append(np.full((hit.sum(), 2), (len(negatives), 1 / len(wanted))))
        negatives.append(inputs[drawn])
        corrections.append(np.log(DRAWN_NEGATIVES * chances[drawn], dtype=np.float32))
    if sum(map(len, hits)) < MIN_HITS:
        return match_only()
    users, weights = torch.tensor(np.concatenate(owners)).T
    used = torch.tensor([name not in ignored for name in FEATURES])
    parts = np.concatenate(hits), np.stack(negatives), np.stack(corrections)
    return _train(*map(torch.from_numpy, parts), users=users.long(), weights=weights, used=used)


def _train(
    hits: Tensor, negatives: Tensor, corrections: Tensor, *, users: Tensor, weights: Tensor, used: Tensor
) -> Network:
    spread, centre = torch.std_mean(negatives[:1000].flatten(0, 1), dim=0)
    scale = torch.where(used & (spread > 1e-4), 1 / spread, 0)
    hits, negatives = hits.sub_(centre).mul_(scale), negatives.sub_(centre).mul_(scale)
    linear, output = nn.Parameter(torch.zeros(len(FEATURES))), nn.Parameter(torch.zeros(HIDDEN))
    hidden = nn.Linear(len(FEATURES), HIDDEN)
    optimiser = torch.optim.AdamW([output, *hidden.parameters()], lr=0.02, weight_decay=0.5, fused=True)
    optimiser.add_param_group({"params": [linear], "weight_decay": 0.0})
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, STEPS)
    for batch in torch.multinomial(weights, STEPS * BATCH, replacement=True).view(STEPS, BATCH):
        drawn = users[batch, None] * KEPT_NEGATIVES + torch.randint(KEPT_NEGATIVES, (BATCH, DRAWN_NEGATIVES))
        inputs = torch.cat([hits[batch, None], functional.embedding(drawn, negatives.flatten(0, 1))], dim=1)
        scores = inputs @ linear + hidden(inputs).relu() @ output
        rivals = (scores[:, 1:] - corrections.take(drawn)).logsumexp(1)
        optimiser.zero_grad()
        functional.softplus(rivals - scores[:, 0]).mean().backward()
        optimiser.step()
        schedule.step()
    # Standardising the inputs is folded into the weights.
    folded = hidden.weight * scale
    parts = linear * scale, folded, hidden.bias - folded @ centre, output
    return Network(*(part.detach().numpy() for part in parts))
