"""Algorithm 1: pre-train both players, then alternate their steps, and keep the best epoch."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.attributes import CATEGORY
from divrec.model.contents import Embedding, Kernel
from divrec.ranking.encode import encode
from divrec.ranking.facets import Weighted
from divrec.ranking.select import Variety
from divrec_training.dgcn.trainer import Epoch, Fitted
from divrec_training.graph import Graph, Holdout
from divrec_training.pdgan.bpr import Embeddings, bpr_epoch, fit_bpr
from divrec_training.pdgan.config import GanConfig
from divrec_training.pdgan.players import candidates, discriminator_step, generate, generator_step
from divrec_training.pdgan.sets import diverse_sets

VALIDATION_USERS = 2000


class Gan:
    def __init__(self, graph: Graph, kernel: Kernel, config: GanConfig, random: Generator) -> None:
        self.graph, self.config, self.random = graph, config, random
        self.generator = fit_bpr(graph.likes, graph.item_count, config.pretraining, random)
        self.discriminator = fit_bpr(graph.likes, graph.item_count, config.pretraining, random)
        categories = Weighted.evenly(graph.item_categories, kernel.facets.get(CATEGORY, 0.0))
        self.variety = Variety.of(
            replace(kernel, facets={}), np.arange(graph.item_count, dtype=np.int32), categories
        )

    def epoch(self) -> float:
        """The generator's steps, then the discriminator's, on a sample of users. Returns the mean reward."""
        config, likes, random = self.config, self.graph.likes, self.random
        playable = np.flatnonzero((likes.lengths > 0) & (likes.lengths < self.graph.item_count))
        users = random.permutation(playable)[: config.users_per_epoch].astype(np.int32)
        pools, reward = candidates(self.generator, likes, users, config.set_size), 0.0
        for place, user in enumerate(users.tolist()):
            sets = np.stack([self._sample(user, pools.at(place)) for _ in range(config.samples)])
            reward += generator_step(self.generator, self.discriminator, user, sets, config.generator_rate)
        true_sets = diverse_sets(likes, self.graph.item_categories, users, config.set_size, random)
        for place, (user, true) in enumerate(zip(users.tolist(), true_sets, strict=True)):
            fake = self._sample(user, pools.at(place))
            discriminator_step(self.discriminator, user, true[true >= 0], fake, config.discriminator_rate)
        for player in self.generator, self.discriminator:
            bpr_epoch(player, likes, users, config.anchor_rate, config.pretraining.weight_decay, random)
        return reward / max(len(users), 1)

    def validate(self, holdout: Holdout) -> Epoch:
        """Precision, and categories in a list, for the generator without noise."""
        k, holdout = self.config.validation_k, holdout.part(stop=VALIDATION_USERS)
        pools, hits, covered = candidates(self.generator, self.graph.likes, holdout.users, k), 0, 0
        for place, user in enumerate(holdout.users.tolist()):
            rows = generate(
                self.generator, user, pools.at(place), self.variety, self.config.alpha, k, 0.0, self.random
            )
            hits += len(set(rows.tolist()).intersection(holdout.wanted.at(place).tolist()))
            covered += len(set(self.graph.item_categories.take(rows).values.tolist()))
        return {"precision": hits / k / len(holdout), "coverage": covered / len(holdout)}

    def _sample(self, user: int, pool: Rows) -> Rows:
        alpha, size, exploration = self.config.alpha, self.config.set_size, self.config.exploration
        return generate(self.generator, user, pool, self.variety, alpha, size, exploration, self.random)


def fit_generator(
    graph: Graph,
    kernel: Kernel,
    config: GanConfig,
    random: Generator,
    until: Holdout | int | None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    """Keep the epoch with the best precision on a holdout, or the last of a number of epochs.

    None trains for all of the config's epochs. Epoch 0 is the pre-trained generator.
    """
    gan, until = Gan(graph, kernel, config, random), config.epochs if until is None else until
    curve: list[Epoch] = []
    best, best_epoch, best_precision = gan.generator, 0, -1.0
    for epoch in range((until if isinstance(until, int) else config.epochs) + 1):
        figures = {"epoch": epoch, "reward": gan.epoch()} if epoch else {"epoch": 0.0}
        if isinstance(until, int):
            best_epoch = epoch
        else:
            figures |= gan.validate(until)
            if figures["precision"] > best_precision:
                best, best_epoch, best_precision = gan.generator.copy(), epoch, figures["precision"]
        curve.append(figures)
        on_epoch(figures)
    return Fitted(as_embedding(best, graph.likes, graph.strengths, graph.item_categories), best_epoch, curve)


def as_embedding(model: Embeddings, likes: Ragged, strengths: Floats, item_categories: Ragged) -> Embedding:
    """A user's own term is what their history's mean lacks, so newer likes still move their vector."""
    offset = np.zeros(model.items.shape[1], np.float32)
    embedding = Embedding(items=model.items, inputs=model.items, offset=offset, activation="identity")
    means = encode(embedding, likes, strengths, item_categories, embedding.own_terms)
    return replace(embedding, own_terms=(model.users - means) * (likes.lengths > 0)[:, None])
