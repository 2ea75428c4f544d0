"""Each feature, and the network, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.compiled import boxed
from divrec.model.compact import Compact
from divrec.model.contents import Network, Scorer
from divrec.model.events import purchases
from divrec.ranking.features import content, neighbours, repeats
from divrec.ranking.features.table import FEATURES, Inputs
from divrec.ranking.question import Query
from divrec.ranking.score import Layers, forward
from divrec.recommender import Recommender

DAY = 86_400
FROM_COMPACT_VECTORS = "match", "taste", "user_score", "matching_cosine", "ranking_cosine"


def dense(starts, columns, values, width):
    matrix = np.zeros((len(starts) - 1, width))
    matrix[np.repeat(np.arange(len(matrix)), np.diff(starts)), columns] = values
    return matrix


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def decayed(count, decay):
    return decay ** np.arange(count)[::-1]


def own_features(user, rows, every_event_is_a_step):
    times, items = user.events["time"], user.events["item"]
    ages = np.minimum(np.diff(times, append=user.now) / DAY, repeats.LONGEST_PAUSE)[::-1].cumsum()[::-1]
    steps = ages if every_event_is_a_step else np.unique(ages)
    chosen = rows[:, None] == items
    own, counts = chosen.any(axis=1), chosen.sum(axis=1)
    since, first = np.where(chosen, ages, np.inf).min(axis=1), np.where(chosen, ages, 0).max(axis=1)
    since, latest_first = np.where(own, since, 0), list(dict.fromkeys(items[::-1]))
    shares = [
        np.sqrt(chosen @ np.exp2(-ages / life) / np.exp2(-steps / life).sum()) for life in repeats.HALF_LIVES
    ]
    return dict(zip(repeats.NAMES, shares, strict=False)) | {
        "own": own,
        "own_weakness": own * (1 - (chosen * user.events["weight"]).max(axis=1)),
        "own_count": np.log(np.maximum(counts, 1)),
        "own_days": np.log1p(since),
        "own_due": (counts > 1) * (np.log1p(since) - np.log1p((first - since) / np.maximum(counts - 1, 1))),
        "own_place": [1 / (latest_first.index(row) + 1) if row in latest_first else 0 for row in rows],
        "steps": np.log1p(len(steps)),
        "idle_days": np.log1p(ages[-1]),
        "repeat_share": 1 - (len(latest_first) + 1) / (len(items) + 1),
    }


def reference(catalogue, question, rows):
    model, user, context, facets = catalogue.model, question.user, question.context, catalogue.facets
    known, likes = catalogue.inventory.stand_ins[rows], context.model_likes
    recent = likes[-64:]
    found = dict(zip(model.statistics.names, model.statistics.values[known].T, strict=True))
    for name, (starts, items, strengths) in model.neighbours.items():
        ranks = np.arange(len(items)) - np.repeat(starts[:-1], np.diff(starts))
        within = strengths * (ranks < neighbours.NEIGHBOUR_BUDGET // len(recent))
        votes = dense(starts, items, within, len(model.items))[recent][:, known]
        slow, fast = (np.average(votes, 0, decayed(len(recent), decay)) for decay in (0.8, 0.5))
        found |= {name: votes.mean(0) ** 0.5, f"{name}_to_latest": slow**0.5, f"{name}_of_latest": slow**0.5}
        found |= {f"{name}_mean": votes.mean(0) ** 0.25, f"{name}_peak": (votes**2).mean(0) ** 0.125}
        found |= {f"{name}_latest": fast**0.25, f"{name}_last": votes[-1] ** 0.25}
    shares = dense(*model.item_categories, 1, catalogue.category_count)
    shares /= shares.sum(axis=1, keepdims=True)
    categories = unit(dense(*facets.categories, 1, catalogue.category_count))
    rarities = model.terms.rarities
    terms = dense(*facets.terms, rarities[facets.terms.values], len(rarities)) / facets.term_norms[:, None]
    liked_terms = terms[context.likes[-content.TERM_LIKES :]]
    directions, factors = unit(model.matching.items[:, :-1]), unit(model.ranking.items)
    return (
        found
        | own_features(user, rows, "follows" in model.neighbours)
        | {
            "match": model.matching.items[known] @ context.matching,
            "taste": model.ranking.items[known] @ context.ranking,
            "user_score": model.ranking.items[known] @ user.ranking,
            "matching_cosine": directions[known] @ directions[likes[-1]],
            "ranking_cosine": factors[known] @ factors[likes[-1]],
            "category_share": np.sqrt(shares[known] @ shares[recent].mean(0)),
            "same_categories": categories[rows] @ categories[context.likes[-1]],
            "terms": terms[rows] @ unit(liked_terms.sum(0)),
            "latest_terms": terms[rows] @ unit(decayed(len(liked_terms), content.TERM_DECAY) @ liked_terms),
            "best_term": (terms[rows] * unit(liked_terms.sum(0))).max(axis=1),
            "history_length": np.log(len(likes)),
            "context_popularity": model.popularity[likes[-8:]].mean(),
        }
    )


@pytest.mark.parametrize("clicks", [False, True])
@pytest.mark.parametrize("basket", [0, 3])
@pytest.mark.parametrize("length", [1, 30, 300])
def test_every_feature_equals_its_reference(trained, length, basket, clicks):
    model, random = trained[0], np.random.default_rng(length)
    extra = dict.fromkeys(("together", "together_lasting"), model.neighbours["reasons"])
    extra |= dict.fromkeys(("together_alike", "onward", "related_onward"), model.neighbours["title"])
    extra |= {"follows": model.neighbours["related"]} if clicks else {}
    model = replace(model, neighbours={**model.neighbours, **extra})
    catalogue = Catalogue(
        model, {f"new {n}": ItemChange(None, [model.categories[n]], "Oak mug") for n in range(9)}
    )
    recommender, added = Recommender(catalogue), np.arange(len(model.items), catalogue.size)
    favourites = np.append(model.by_popularity[: length // 2], added[0])
    events = purchases(
        random.choice(favourites, length),
        model.now - DAY * np.sort(random.integers(400, size=length) // 9 * 9)[::-1],
    )
    events["weight"] = random.choice([0.25, 1], length)
    rows = random.permutation(np.append(model.by_popularity[:400], added)).astype(np.int32)
    question = recommender.question(recommender.profile(None, events), Query(), rows[:basket])
    names = [
        name
        for group in (model.statistics.names, *FEATURES)
        for name in group
        if clicks or "follows" not in name
    ]

    values = recommender.features(question, rows, Inputs(model, names))

    expected = reference(catalogue, question, rows)
    for name, column in zip(names, values.T, strict=True):
        error = 0.02 * np.abs(expected[name]).max() if name in FROM_COMPACT_VECTORS else 2e-4
        np.testing.assert_allclose(
            column, np.broadcast_to(expected[name], len(rows)), atol=error, err_msg=name
        )


def test_compact_vectors_keep_small_rows_and_small_columns():
    random = np.random.default_rng(0)
    table = np.float32(
        random.standard_normal((5000, 7)) * np.logspace(-4, 2, 7) * np.logspace(-3, 0, 5000)[:, None]
    )
    table[3] = 0

    codes, row_scales, column_scales = Compact.of(table)

    errors = np.abs(codes * row_scales[:, None] * column_scales - table) / column_scales
    assert (errors <= 0.005 * np.abs(table / column_scales).max(axis=1, keepdims=True)).all()
    assert np.abs(codes).max(axis=0).tolist() == [127] * 7


@pytest.mark.parametrize(("width", "hidden"), [(1, 0), (4, 3), (15, 24)])
def test_the_network_equals_its_formula(width, hidden):
    random = np.random.default_rng(0)
    shapes = (width,), (hidden, width), (hidden,), (hidden,)
    network = Network(*(random.standard_normal(shape, np.float32) for shape in shapes))
    computed, places = random.standard_normal((20, 737), np.float32), random.permutation(20)[:width]
    bounds = np.stack([np.full(width, -1), np.linspace(0, 2, width)]).astype(np.float32)
    inputs = computed[places].clip(*bounds[:, :, None])
    expected = network.linear @ inputs + network.output @ np.maximum(
        network.hidden @ inputs + network.bias[:, None], 0
    )
    discounts, rows = random.random(900, np.float32), random.permutation(900)[:737].astype(np.int32)
    layers = boxed(Layers.of(Scorer((), network, bounds), places, discounts))
    np.testing.assert_allclose(forward(layers, computed, rows), expected + discounts[rows], atol=1e-4)
