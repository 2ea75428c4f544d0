from dataclasses import replace

import numpy as np
import pytest

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged
from divrec.model.events import Kind
from divrec.model.vocabulary import Vocabulary
from divrec.recommender import Recommender
from divrec_training.evaluation.methods import Method, all_methods, served
from divrec_training.evaluation.metrics import counted_categories
from divrec_training.evaluation.scoring import compare, user_figures
from divrec_training.evaluation.validation import measure
from divrec_training.graph import Holdout


def holdout_of(wanted):
    return Holdout(np.arange(len(wanted), dtype=np.int32), Ragged.from_lists(wanted))


def test_intervals_and_catalogue_coverage_of_a_known_method(trained):
    """Every other one of 400 users is a hit, so the standard error is 0.025."""
    fixed = Method("fixed", 0.0, lambda users, k: Ragged.from_lists([0, 1 + user % 5] for user in users))
    first, second = compare(trained[0], [fixed], holdout_of([[0], [9]] * 200), [2, 1, 2])
    assert (first["k"], first["recall"], second["precision"]) == (1, 0.5, 0.25)
    assert first["intervals"]["recall"] == pytest.approx([0.451, 0.549], abs=0.01)
    assert (first["catalogue_coverage"], second["catalogue_coverage"]) == pytest.approx(
        (1 / 1200, 6 / 1200), abs=1e-6
    )


def test_user_figures_average_to_the_compared_ones(trained):
    model, holdout = trained[0], holdout_of([range(user, user + 300) for user in range(300)])
    recommender = Recommender(Catalogue(model))
    figures = user_figures(recommender, holdout, [5, 20], 0.75)
    rows = compare(model, [served(recommender, 0.75)], holdout, [5, 20])
    for metric, values in figures.items():
        assert values.mean(axis=0) == pytest.approx([row[metric] for row in rows], abs=1e-4)


def test_no_method_lists_a_seen_item_or_depends_on_the_longest_k(trained):
    events = trained[0].events.copy()
    events["kind"][::3], events["weight"][::3], events["quantity"][::3] = Kind.RETURN, 0, 0
    model, users = replace(trained[0], events=events), np.arange(20, dtype=np.int32)
    for method in all_methods(Recommender(Catalogue(model))):
        short, long = method.lists(users, 10), method.lists(users, 100)
        for user in users:
            assert len(set(long.at(user)) - set(model.events_of(user)["item"])) == 100, method.name
            assert np.array_equal(short.at(user), long.at(user)[:10]), method.name


def test_clusters_count_only_when_no_category_is_named(trained):
    model = replace(trained[0], item_categories=Ragged.from_lists([[0], [2], [1, 0]]))
    assert counted_categories(replace(model, categories=Vocabulary.of(["a", "b"]))).lengths.tolist() == [
        1,
        0,
        2,
    ]
    assert counted_categories(replace(model, categories=Vocabulary.of([]))).lengths.tolist() == [1, 1, 2]


def test_training_stores_a_curve_that_beats_the_baselines(trained):
    rows = [row for row in trained[1].metrics["results"] if row["k"] == 20]
    curve = [row for row in rows if row["method"] == "divrec"]
    others = {row["method"]: row for row in rows}
    assert [row["diversity"] for row in curve] == [0, 0.25, 0.5, 0.75, 1]
    assert curve[0]["coverage"] < curve[2]["coverage"] < curve[4]["coverage"]
    assert set(others) == {"divrec", "popularity", "MF-BPR", "MMR", "DPP", "DUM"}
    assert min(curve[2]["recall"], others["MF-BPR"]["recall"]) > 1.5 * others["popularity"]["recall"]


def test_nobody_held_out_gives_no_figures(trained):
    assert measure(trained[0], holdout_of([])) == ({"users": 0, "results": []}, None)
