"""Small and lopsided files train, and every user then gets a full list of unseen items."""

import numpy as np
import pytest

from divrec.catalogue.items import Catalogue
from divrec.recommender import Recommender
from tests.data.helpers import load, pairs_of
from tests.shop import ranked, train_quickly


def log(users, items, each):
    random = np.random.default_rng(0)
    rows = (f"u{user},i{item}\n" for user in range(users) for item in random.permutation(items)[:each])
    return "user,item\n" + "".join(rows)


def catalogue(items, categories):
    return "item,categories\n" + "".join(f"i{item},{categories(item)}\n" for item in range(items))


def three(item):
    return f"c{item % 3}"


def many_for_the_first(item):
    return "|".join(f"c{category}" for category in range(500)) if item == 0 else three(item)


SHAPES = {
    "ten users and ten items": (log(10, 10, 3), catalogue(10, three)),
    "one row each": (log(10, 10, 1), None),
    "one category": (log(30, 40, 5), catalogue(40, lambda item: "all")),
    "one user with half the rows": (
        log(30, 200, 5) + "".join(f"heavy,i{item}\n" for item in range(150)),
        catalogue(200, three),
    ),
    "an item in 500 categories": (log(30, 40, 5), catalogue(40, many_for_the_first)),
}


def serve(dataset):
    model, _ = train_quickly(dataset)
    recommender = Recommender(Catalogue(model))
    pairs, profiles = pairs_of(dataset), {}
    for user_id in dataset.user_ids:
        profiles[user_id] = recommender.profile(model.users.row(user_id))
        rows, scores, _ = ranked(recommender, profiles[user_id], k=300)
        unseen = set(dataset.item_ids) - {item for user, item in pairs if user == user_id}
        assert sorted(model.items[row] for row in rows) == sorted(unseen)
        assert np.isfinite(scores).all()
    return model, profiles


@pytest.mark.parametrize("shape", SHAPES)
def test_it_trains_and_serves(tmp_path, shape):
    serve(load(tmp_path, *SHAPES[shape]))


def test_rows_that_are_not_fitted_on_are_still_history(tmp_path):
    text = log(30, 20, 5).replace("user,item", "user,item,rating") + "light,i1,5\ncross,i2,1\nu0,rare,5\n"
    dataset = load(tmp_path, text, k_core=3)
    assert dataset.summary["outside_k_core"] >= 3
    model, profiles = serve(dataset)
    assert [model.items[row] for row in profiles["light"].likes] == ["i1"]
    assert not len(profiles["cross"].likes)
