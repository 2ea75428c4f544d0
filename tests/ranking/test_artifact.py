from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.artifact import MANIFEST, load, save
from divrec.model.vocabulary import Vocabulary
from divrec.recommender import Recommender
from tests.shop import ranked


def test_a_saved_model_gives_the_same_lists(trained, tmp_path):
    written = save(*trained, tmp_path)
    model, manifest = load(tmp_path)

    before, after = (Recommender(Catalogue(each)) for each in (trained[0], model))
    assert manifest.version == written.version
    for user in (None, 0, 9):
        lists = [ranked(each, user, k=300) for each in (before, after)]
        np.testing.assert_equal(*lists)


@pytest.mark.parametrize("name", ["matching.items.npy", "index.npy", MANIFEST])
@pytest.mark.parametrize("damage", ["truncate", "flip", "remove"])
def test_a_damaged_file_is_refused(trained, tmp_path, name, damage):
    save(*trained, tmp_path)
    path = tmp_path / name
    content = path.read_bytes()
    path.unlink()
    if damage != "remove":
        path.write_bytes(content[:-9] if damage == "truncate" else content[:-1] + bytes([content[-1] ^ 1]))

    with pytest.raises(DivrecError, match=r"damaged|cannot read"):
        load(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_model_is_not_written(trained, tmp_path, value):
    model, provenance = trained
    factors = model.kernel.factors.copy()
    factors[3, 1] = value

    with pytest.raises(DivrecError, match=r"non-finite numbers in kernel\.factors"):
        save(replace(model, kernel=replace(model.kernel, factors=factors)), provenance, tmp_path)
    assert not list(tmp_path.iterdir())


@given(ids=st.lists(st.text() | st.sampled_from(["007", "7", "NA", "1e5", "a/b", "é"]), unique=True))
def test_ids_go_to_rows_and_back(ids):
    vocabulary = Vocabulary.of(ids[1:])
    assert [vocabulary[row] for row in range(len(vocabulary))] == ids[1:]
    assert [vocabulary.row(id_) for id_ in ids] == [None, *range(len(ids))][: len(ids)]


def with_scorer(model, **changes):
    placement = model.placements["for_you"]
    placement = replace(placement, scorer=replace(placement.scorer, **changes))
    return replace(model, placements={**model.placements, "for_you": placement})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("placements.for_you.scorer.features", lambda names: names[1:], "for_you network does not fit its"),
        ("placements.for_you.scorer.features", lambda names: ["mood", *names[1:]], "the feature 'mood'"),
        ("rung_ends", lambda ends: [5, *ends[1:]], r"rungs end at \(5, 20"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(trained, tmp_path, name, change, message):
    manifest = save(*trained, tmp_path)
    manifest.scalars[name] = change(manifest.scalars[name])
    (tmp_path / MANIFEST).write_text(manifest.model_dump_json())

    with pytest.raises(DivrecError, match=message):
        Recommender(Catalogue(load(tmp_path)[0]))


def test_a_scorer_reads_its_features_by_name_in_any_order(trained):
    model = trained[0]
    scorer = model.placements["for_you"].scorer
    network = scorer.network._replace(
        linear=scorer.network.linear[::-1].copy(), hidden=scorer.network.hidden[:, ::-1].copy()
    )
    turned = with_scorer(
        model, features=scorer.features[::-1], network=network, bounds=scorer.bounds[:, ::-1].copy()
    )
    before, after = (ranked(Recommender(Catalogue(each)), 3, diversity=0) for each in (model, turned))
    np.testing.assert_allclose(before.scores, after.scores, atol=1e-4)
