import pytest

from divrec.model.artifact import Manifest
from divrec.storage.withholding import objection

DATA = {"users": 1000, "interactions": 9000, "offered_items": 400, "categories": 20}


def manifest(**fields):
    return Manifest.model_construct(**{"version": "v1", "data": DATA, "lift": 2.0} | fields)


@pytest.mark.parametrize("name", DATA)
def test_a_sharp_fall_withholds_whatever_the_lift(name):
    def cause(share):
        return objection(manifest(data=DATA | {name: int(DATA[name] * share)}, lift=9.0), manifest())

    assert f"{name.replace('_', ' ')} fell from {DATA[name]:,} to {DATA[name] // 2:,}" in cause(0.5)
    assert cause(0.9) == cause(3) == ""


def test_a_tiny_shop_may_lose_a_category():
    assert not objection(manifest(data={"categories": 2}), manifest(data={"categories": 3}))


def test_an_older_summary_is_compared_by_what_it_has():
    older = {"users": 1000, "interactions": 17_000, "stored_events": 8000, "categories": 20}
    active = manifest(data=older | {"catalogue_items": 900, "unlisted_items": {"count": 500}})
    assert not objection(manifest(), active)
    assert "items fell from 400 to 100" in objection(manifest(data=DATA | {"offered_items": 100}), active)
    assert not objection(manifest(), manifest(data={}))


@pytest.mark.parametrize(
    ("users", "margin", "withheld"), [(3000, 0.01, True), (60, 0.08, False), (3, 0, False)]
)
def test_a_lucky_lift_sets_no_standard(users, margin, withheld):
    results = [
        {
            "method": method,
            "diversity": diversity,
            "k": 10,
            "intervals": {"recall": [at - margin, at + margin]},
        }
        for method, diversity, at in (("divrec", 0.5, 0.4), ("popularity", 0, 0.1))
    ]
    active = manifest(lift=4.0, metrics={"users": users, "results": results})
    assert bool(objection(manifest(), active)) == withheld


def test_a_fault_withholds_even_a_first_model():
    faulty = manifest(fault="its lists are empty")
    assert objection(faulty, None) == objection(faulty, manifest()) == "its lists are empty"
