import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numba.extending import is_jitted

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged
from divrec.model.events import Kind, purchases
from divrec.recommender import Recommender
from divrec_training.calibration import fit_appetite
from divrec_training.config import configure
from divrec_training.data.dataset import Interactions
from divrec_training.data.split import histories_of, split
from divrec_training.evaluation.scoring import user_figures
from divrec_training.pipeline import run_trial, train
from divrec_training.precompile import call_late_loops
from divrec_training.progress import Progress
from tests.shop import QUICK, ranked, train_quickly


def lists_of(model, k=30, diversity=0.5):
    recommender = Recommender(Catalogue(model))
    return [ranked(recommender, u, k=k, diversity=diversity).rows.tolist() for u in range(50)]


def test_the_same_data_and_seed_give_the_same_model(shop, trained):
    assert lists_of(train_quickly(shop)[0]) == lists_of(trained[0])


def test_precompiling_compiles_only_signatures_that_are_used(trained):
    def signatures():
        modules = [module for name, module in sys.modules.items() if name.startswith("divrec")]
        loops = [value for module in modules for value in vars(module).values() if is_jitted(value)]
        return {(loop, signature) for loop in loops for signature in loop.signatures}

    Recommender(Catalogue(trained[0])).warm()
    used = signatures()
    call_late_loops()
    assert signatures() == used


def test_the_model_beats_popularity_on_held_out_rows(trained):
    assert trained[1].lift > 1.3


@pytest.mark.parametrize("mechanism", ["alpha", "beta", "gamma"])
def test_each_of_dgcns_mechanisms_shapes_the_default_lists(shop, trained, mechanism):
    overrides = QUICK | {"dgcn": QUICK["dgcn"] | {mechanism: 0.0}}
    without = train_quickly(shop, overrides=overrides)[0]
    assert lists_of(without, diversity=0) != lists_of(trained[0], diversity=0)


def test_the_recall_budget_holds_at_the_end_of_every_stretch_and_buys_coverage(shop):
    coverages = []
    for budget in (0.01, 0.1):
        config = configure("default", QUICK | {"variety": {"recall_budget": budget}})
        trial = run_trial(shop, config, 0, torch.device("cpu"), Progress(quiet=True))
        recommender = Recommender(Catalogue(trial.fit.model))
        plain, varied = (user_figures(recommender, trial.tuning, (10, 100, 300), level) for level in (0, 0.5))
        losses, allowed = plain["recall"] - varied["recall"], budget * plain["recall"].mean(axis=0)
        errors = losses.std(axis=0) / np.sqrt(len(losses))
        assert (errors < allowed).any()
        assert (losses.mean(axis=0) <= allowed + 2 * errors).all()
        coverages.append(varied["coverage"][:, 0].mean())
    assert coverages[0] < coverages[1]


def test_appetite_follows_the_history_and_shrinks_when_it_is_short():
    categories = Ragged.from_lists([item // 20] for item in range(400))
    focused, eclectic = list(range(20)), list(range(0, 400, 20))
    usual = [[0, 1, 2, 20, 21, 40, 41, 60]] * 20
    likes = Ragged.from_lists([focused, focused[:2], [0], eclectic[:2], eclectic, *usual])

    appetites = fit_appetite(likes, categories, 0.25).users

    assert (np.diff(appetites[:5]) > 0).all()
    assert appetites[2] == pytest.approx(1, abs=0.1)


def test_a_repeat_moves_to_the_end_and_a_dislike_is_only_seen():
    users, items = np.array([[0, 0, 0, 0, 2], [5, 6, 7, 5, 6]], np.int32)
    rows = Interactions(users, purchases(items, 0), np.ones(5, bool), timed=False)
    rows.events["weight"] = [3, 1, 0, 1, 1]
    rows.events["kind"][2] = Kind.DISLIKE

    histories = histories_of(rows, 3)

    assert [histories.likes.at(user).tolist() for user in range(3)] == [[6, 5], [], [6]]
    assert histories.strengths.tolist() == [1, 3, 1]
    assert histories.hidden.at(0).tolist() == [6, 7, 5]


@pytest.mark.parametrize("timed", [True, False])
def test_a_holdout_has_only_pairs_that_were_not_fitted(shop, timed):
    rows = shop.interactions if timed else replace(shop.interactions, timed=False)

    parts = split(replace(shop, interactions=rows), 0.15, np.random.default_rng(0))
    kept, holdout = parts.kept.interactions, parts.holdout

    held = set(zip(holdout.users[holdout.wanted.owners], holdout.wanted.values, strict=True))
    assert held
    assert not held & set(zip(kept.user_rows, kept.item_rows, strict=True))
    assert len(kept.user_rows) == pytest.approx(0.85 * len(rows.user_rows), rel=0.02)
    if timed:
        assert (rows.times <= kept.times.max()).sum() == len(kept.times)


def test_users_who_never_return_have_their_own_latest_rows_held_out(shop):
    one_after_another = replace(shop.interactions, events=shop.interactions.events.copy())
    one_after_another.events["time"] = np.arange(len(one_after_another.events))
    holdout = split(replace(shop, interactions=one_after_another), 0.15, np.random.default_rng(0))[1]
    assert len(holdout) > 0.7 * len(shop.user_ids)


@pytest.mark.gpu
def test_a_gpu_trains_as_well_as_the_cpu(shop, trained):
    if not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")
    provenance = train(shop, configure("default", QUICK), 0, torch.device("cuda"), Progress(quiet=True))[1]
    assert provenance.lift == pytest.approx(trained[1].lift, rel=0.1)
