"""A model of a million users and items, with clustered synthetic vectors.

Its scorer does all of a real one's work, but answers with the matching score: its other inputs are random.
"""

from dataclasses import replace

import numpy as np

from divrec.model.arrays import Ragged
from divrec.model.attributes import CATEGORY, Attributes
from divrec.model.contents import Neighbours, Scorer
from divrec.model.events import purchases
from divrec.model.vocabulary import Texts, Vocabulary
from divrec.ranking.encode import unit
from divrec_training.dgcn.history import POPULARITY_QUERY, POPULARITY_WEIGHT, TEMPERATURE
from divrec_training.embeddings import with_users
from divrec_training.indexing import exact_index, with_fast_index

CLUSTERS, INTERESTS, LIKES, RELATED = 2000, 3, 48, 50


def million_model(template, size=1_000_000):
    random = np.random.default_rng(0)
    members = size // CLUSTERS
    cluster_of = np.arange(size, dtype=np.int32) // members
    categories = Ragged(np.arange(size + 1), cluster_of)

    def clustered(width):
        centres = random.standard_normal((CLUSTERS, width), np.float32)
        return unit(centres[cluster_of] + 0.7 * random.standard_normal((size, width), np.float32))

    def lists_within(clusters, each):
        """For each row of `clusters`, this many distinct items of each."""
        firsts = random.integers(members, size=(*clusters.shape, 1), dtype=np.int32)
        values = clusters[..., None] * members + (firsts + np.arange(each, dtype=np.int32)) % members
        return Ragged(np.arange(size + 1) * clusters.shape[1] * each, values.ravel())

    interests = (random.integers(CLUSTERS, size=(size, 1)) + np.arange(INTERESTS)) % CLUSTERS
    likes = lists_within(interests.astype(np.int32), LIKES // INTERESTS)
    strengths, related = np.ones(len(likes.values), np.float32), lists_within(cluster_of[:, None], RELATED)
    like_real = random.integers(len(template.items), size=size)
    popularity = template.popularity[like_real]
    directions = clustered(template.matching.items.shape[1] - 1)
    items = np.column_stack([directions / TEMPERATURE, popularity * (POPULARITY_WEIGHT / POPULARITY_QUERY)])
    matching = replace(template.matching, items=items, inputs=np.pad(directions, ((0, 0), (0, 1))))
    factors = (
        clustered(template.ranking.items.shape[1]) * np.linalg.norm(template.ranking.items, axis=1).mean()
    )
    ranking = replace(template.ranking, items=factors, users=unit(factors[likes.values[::LIKES]]))
    table = Neighbours(*related, np.tile(np.linspace(0.05, 0.01, RELATED, dtype=np.float32), size))
    nothing = Ragged(np.zeros(size + 1, np.int64), related.values[:0])
    tables = dict.fromkeys(template.neighbours, Neighbours(*nothing, table.strengths[:0])) | {
        "related": table
    }
    for_you = template.placements["for_you"]
    only_match = np.float32([name == "match" for name in for_you.scorer.features])
    network = for_you.scorer.network._replace(linear=only_match, output=0 * for_you.scorer.network.output)
    for_you = replace(for_you, scorer=Scorer(for_you.scorer.features, network))
    ids = Vocabulary.of([str(row) for row in range(size)])
    records = (
        template.attributes.record(row) | {CATEGORY: [f"category {cluster}"]}
        for row, cluster in zip(like_real.tolist(), cluster_of.tolist(), strict=True)
    )
    model = replace(
        template,
        users=ids,
        event_starts=likes.starts,
        events=purchases(likes.values, template.now),
        items=ids,
        titles=Texts.of([""] * size),
        categories=Vocabulary.of([f"category {row}" for row in range(CLUSTERS)]),
        item_categories=categories,
        attributes=Attributes.of(template.attributes.names, records),
        terms=replace(template.terms, of_items=nothing, norms=np.ones(size, np.float32)),
        offered=np.ones(size, np.bool_),
        fees=np.zeros(size, np.bool_),
        stand_ins=np.arange(size, dtype=np.int32),
        popularity=popularity,
        by_popularity=np.argsort(-popularity).astype(np.int32),
        statistics=replace(template.statistics, values=template.statistics.values[like_real]),
        neighbours=tables,
        matching=with_users(matching, likes, strengths, categories),
        ranking=ranking,
        placements={**template.placements, "for_you": for_you},
        kernel=replace(template.kernel, factors=clustered(template.kernel.factors.shape[1])),
        appetite=replace(template.appetite, users=np.ones(size, np.float32)),
        index=exact_index(items),
    )
    return with_fast_index(model, random)
