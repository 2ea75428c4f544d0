"""Seeded simulations of shops whose users keep arriving, and keep acting, while someone looks every day."""

import numpy as np
import pytest

from divrec.results.summary import summary
from divrec.storage.experiments import Arm, Experiment

LOOKS = 20
TOO_EARLY = "It is too early to tell: no arm differs clearly from a so far."


def experiment(*shares, name="test"):
    return Experiment(name, [Arm(letter, share, {}) for letter, share in zip("abcd", shares, strict=False)])


def figures_of(clicks, purchases, revenue):
    columns = clicks, purchases, purchases > 0, revenue, np.ceil(purchases / 2)
    names = "clicks", "purchases", "conversion", "revenue", "categories"
    return {name: column.astype(np.float64) for name, column in zip(names, columns, strict=True)}


def daily_reports(random, planned, daily_users, daily_rate):
    """No arm has any effect. Users differ widely in how active they are, and money has a long tail."""
    size = LOOKS * daily_users
    arms, zeal = random.choice(len(planned.arms), size, p=planned.shares), random.gamma(0.5, 2, size)
    clicks, purchases, revenue = np.zeros((3, size))
    for count in range(daily_users, size + 1, daily_users):
        bought = random.poisson(daily_rate * zeal[:count])
        clicks[:count] += random.poisson(0.3 * zeal[:count])
        purchases[:count] += bought
        revenue[:count] += bought * random.lognormal(3, 1.5, count)
        yield summary(planned, arms[:count], figures_of(clicks[:count], purchases[:count], revenue[:count]))


def one_purchase_each(random, arms, chances):
    bought = random.random(len(arms)) < np.take(chances, arms)
    return figures_of(random.poisson(2, len(arms)), bought, bought * random.lognormal(3, 0.5, len(arms)))


@pytest.mark.parametrize(
    ("shares", "daily_users", "daily_rate"),
    [((0.5, 0.5), 200, 0.02), ((0.95, 0.05), 100, 0.005), ((0.25,) * 4, 50, 0.1)],
)
def test_twenty_looks_at_equal_arms_raise_a_false_alarm_in_at_most_one_run_of_twenty(
    shares, daily_users, daily_rate
):
    random, planned, runs = np.random.default_rng(0), experiment(*shares), 100
    alarms = sum(
        any(each["verdict"] != TOO_EARLY for each in daily_reports(random, planned, daily_users, daily_rate))
        for _ in range(runs)
    )
    assert alarms <= 0.05 * runs


def test_a_fifth_more_conversion_is_found_and_every_looks_interval_covers_it():
    random, planned, found, covered = np.random.default_rng(1), experiment(0.5, 0.5), 0, 0
    for _ in range(20):
        arms = random.integers(2, size=40_000)
        figures = one_purchase_each(random, arms, [0.10, 0.12])
        reports = [
            summary(planned, arms[:count], {name: values[:count] for name, values in figures.items()})
            for count in range(2000, 40_001, 2000)
        ]
        intervals = [report["arms"]["b"]["metrics"]["conversion"]["interval"] for report in reports]
        covered += all(low < 0.2 < high for low, high in intervals)
        found += intervals[-1][0] > 0 and "raises conversion by" in reports[-1]["verdict"]
    assert min(found, covered) >= 19


def test_a_few_huge_orders_show_in_the_mean_but_neither_make_nor_hide_a_result():
    random = np.random.default_rng(2)
    arms = random.integers(2, size=20_000)
    figures = one_purchase_each(random, arms, [0.2, 0.14])
    before = summary(experiment(0.5, 0.5), arms, figures)["arms"]["b"]["metrics"]["revenue"]
    figures["revenue"][np.flatnonzero((arms == 1) & (figures["revenue"] > 0))[:5]] = 1e6
    report = summary(experiment(0.5, 0.5), arms, figures)
    after = report["arms"]["b"]["metrics"]["revenue"]
    assert after["mean"] > 100 * before["mean"]
    assert after["lift"] == pytest.approx(before["lift"], abs=0.02)
    assert "lowers revenue by" in report["verdict"]


def test_an_arm_that_sells_nothing_is_found_and_few_users_decide_nothing():
    random, arms = np.random.default_rng(3), np.arange(4000) % 2
    report = summary(experiment(0.5, 0.5), arms, one_purchase_each(random, arms, [0.1, 0]))
    assert report["arms"]["b"]["metrics"]["conversion"]["interval"][0] == -1
    assert report["verdict"].startswith("Compared with a, b lowers purchases by 100%, lowers conversion")
    for count in 0, 1, 2, 58:
        few = summary(experiment(0.5, 0.5), arms[:count], one_purchase_each(random, arms[:count], [1, 0]))
        assert few["verdict"] == TOO_EARLY


def test_arms_that_do_not_fit_their_shares_overrule_any_finding():
    random, arms = np.random.default_rng(4), np.repeat([0, 1], [5000, 4400])
    assert summary(experiment(0.5, 0.5), arms, one_purchase_each(random, arms, [0.1, 0.3]))["verdict"] == (
        "The arms' sizes do not fit their shares, so do not trust the result:"
        " a has 5,000 users where about 4,700 were due and b has 4,400 users where about 4,700 were due."
    )


def test_arms_follow_their_shares_independently_and_never_move():
    ids = list(map(str, range(40_000)))
    first, second = (list(map(experiment(0.2, 0.3, 0.5, name=name).arm_of, ids)) for name in ("e1", "e2"))
    joint = np.bincount(3 * np.array(first) + second).reshape(3, 3) / len(ids)
    assert joint == pytest.approx(np.outer([0.2, 0.3, 0.5], [0.2, 0.3, 0.5]), abs=0.006)
    assert "".join(map(str, first[:20])) == "21210202121111101222"
