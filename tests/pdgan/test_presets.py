import numpy as np
import pytest

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.artifact import load, save
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from divrec_training.config import configure
from divrec_training.data.synthetic import synthetic_shop
from tests.shop import ranked, train_quickly

QUICK = {"dgcn": {"epochs": 15, "weight_decay": 0.1}, "generator": {"epochs": 2}, "kernel": {"steps": 20}}
SHOP = synthetic_shop(users=300, items=400)


@pytest.mark.parametrize(
    ("preset", "scorer", "parts"),
    [
        ("dgcn", {}, ["dgcn"]),
        ("pdgan", {}, ["generator"]),
        ("paper", {}, ["dgcn", "generator"]),
        ("default", {"taste": "generator"}, ["dgcn", "generator"]),
    ],
)
def test_a_preset_trains_saves_and_serves(preset, scorer, parts, tmp_path):
    model, provenance = train_quickly(SHOP, preset=preset, overrides=QUICK | {"scorer": scorer})
    assert list(provenance.metrics["training"]) == parts
    assert provenance.lift > 1.1
    save(model, provenance, tmp_path)
    recommender = Recommender(Catalogue(load(tmp_path)[0]))
    for profile in recommender.profile(0), recommender.profile(None, recent=np.int32([3, 4])):
        assert len(set(ranked(recommender, profile, k=50).rows.tolist())) == 50


def test_paper_reranks_dgcns_candidates_by_the_generators_quality():
    model, _ = train_quickly(SHOP, preset="paper", overrides=QUICK)
    recommender = Recommender(Catalogue(model))
    rows, scores, _ = ranked(recommender, 5, k=10)
    assert (model.matching.activation, model.ranking.activation) == ("tanh", "identity")
    assert scores == pytest.approx(
        1 / (1 + np.exp(-model.ranking.items[rows] @ model.ranking.users[5])), abs=1e-2
    )
    assert set(rows.tolist()) <= set(
        recommender.match(recommender.question(recommender.profile(5), Query(10))).tolist()
    )
    session = recommender.profile(None, recent=np.int32([3, 4]))
    rows, scores, _ = ranked(recommender, session, k=10)
    assert scores == pytest.approx(1 / (1 + np.exp(-model.matching.items[rows] @ session.matching)), abs=5e-3)


def test_a_config_changes_only_what_it_names():
    config = configure("paper", {"generator": {"pretraining": {"epochs": 7}}, "dgcn": {"gamma": 0}})
    assert (config.generator.pretraining.epochs, config.generator.pretraining.dimensions) == (7, 30)
    assert (config.dgcn.gamma, config.dgcn.encoder) == (0, "convolution")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gcn": {}}, "'gcn': there is no such setting"),
        ({"dgcn": {"alhpa": 1}}, "'dgcn.alhpa': there is no such setting"),
        ({"generator": {"pretraining": {"x": 1}}}, "'generator.pretraining.x': there is no such setting"),
        ({"dgcn": {"beta": 1.5}}, "'dgcn.beta': .* less than or equal to 1"),
        ({"dgcn": {"gamma": float("inf")}}, "'dgcn.gamma': .* finite"),
        ({"dgcn": {"depth": 0}}, "'dgcn.depth': .* greater than or equal to 1"),
        ({"dgcn": 3}, "'dgcn': "),
        ({"kernel": {"ridge": 0}}, "'kernel.ridge'"),
        ({"generator": {"alpha": 0}}, "'generator.alpha'"),
        ({"variety": {"weights": [-1, 2]}}, "'variety.weights.0'"),
        ({"scorer": {"ignore": ["colour"]}}, "unknown feature 'colour'"),
        ({"scorer": {"kind": "generator"}}, 'needs taste = "generator"'),
    ],
)
def test_a_bad_config_gets_one_line_that_names_the_setting(overrides, message):
    with pytest.raises(DivrecError, match=message) as caught:
        configure("default", overrides)
    assert "\n" not in str(caught.value)
