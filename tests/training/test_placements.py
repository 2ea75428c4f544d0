"""Shops with planted answers, trained with no flags."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.catalogue.terms import terms_of
from divrec.model.arrays import Ragged
from divrec.model.events import purchases
from divrec.model.vocabulary import Vocabulary
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from divrec.serving.reasons import Basis, reasons_for
from divrec.serving.rerank import rerank
from divrec_training.evaluation.validation import refit_fault
from divrec_training.graph import Holdout
from divrec_training.orders import Orders, orders_of
from divrec_training.scoring import neighbours
from divrec_training.scoring.terms import with_arrivals
from tests.data.helpers import load
from tests.shop import likes_of, ranked, train_quickly

DAY, START = 86_400, 1_700_000_000
AISLES = ["tea", "pasta", "soap", "paint", "seeds", "yarn"]
USERS, SIZE = 300, 30


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    """A customer shops in two aisles, and has one staple. Item n of an aisle goes with item n of the next.

    Only guests show that tea-29 goes with yarn-28. Everyone buys bananas. No `late` item has ever sold.
    """
    random, rows = np.random.default_rng(0), []
    for user in range(USERS):
        aisles = [user % 6, (user + 3) % 6]
        for order, day in enumerate(np.sort(random.choice(300, 10, replace=False))):
            aisle, number = random.choice(aisles), int(SIZE * random.random() ** 1.5) % 28
            items = {f"{AISLES[aisle]}-{number}", f"{AISLES[aisles[1]]}-{random.integers(28)}"}
            items |= {f"{AISLES[(aisle + 1) % 6]}-{number}"} if random.random() < 0.7 else set()
            items |= {f"{AISLES[aisles[0]]}-{user % 28}"} if random.random() < 0.8 else set()
            items |= {"bananas"} if random.random() < 0.6 else set()
            rows += [(f"{user}/{order}", f"u{user}", item, START + day * DAY) for item in sorted(items)]
    rows += [(f"g{n}", "", item, START + 9 * n * DAY) for n in range(30) for item in ("tea-29", "yarn-28")]
    items = [
        (f"{aisle}-{n}", f"{aisle} kind{n % 5} no{aisle}{n}", aisle) for aisle in AISLES for n in range(SIZE)
    ]
    items = [item for item in items if item[0] in {row[2] for row in rows}]
    items += [
        ("bananas", "bananas", "fruit"),
        *((f"late-{aisle}", f"{aisle} kind1", aisle) for aisle in AISLES),
    ]
    files = csv("order_id,user_id,item_id,timestamp", rows), csv("item_id,title,category", items)
    return train_quickly(load(tmp_path_factory.mktemp("grocer"), *files))


class Shop:
    def __init__(self, model, changes=None):
        self.model, self.recommender = model, Recommender(Catalogue(model, changes))
        self.catalogue = self.recommender.catalogue

    def user(self, number, *typed):
        """With more events, each a type and an item id."""
        types, rows = [name for name, _ in typed] or [None], self.catalogue.rows([item for _, item in typed])
        events = self.model.event_rules.events(
            rows, self.model.now + 99, types=types, type_rows=np.arange(len(rows))
        )
        return self.recommender.profile(self.model.users.row(f"u{number}"), events)

    def ids(self, rows):
        return [self.catalogue.item_id(row) for row in rows.tolist()]

    def listed(self, user=None, basket=(), **query):
        return self.ids(ranked(self.recommender, user, basket=self.catalogue.rows(basket), **query).rows)

    def similar(self, item_id, user=None, k=10):
        profile = user or self.recommender.profile(None)
        question = self.recommender.similar(profile, Query(k), self.catalogue.row(item_id))
        return self.ids(self.recommender.recommend(question).rows)


@pytest.fixture(scope="module")
def store(grocer):
    return Shop(grocer[0])


def test_together_finds_the_planted_partner_also_from_guests_orders(store):
    found = [f"pasta-{n}" in store.listed(basket=[f"tea-{n}"], k=5) for n in range(28)]
    assert np.mean(found) > 0.9
    assert store.listed(basket=["tea-29"], k=1) == ["yarn-28"]


def test_a_basket_is_completed_from_all_its_items_and_never_returns(store):
    basket = ["tea-3", "soap-7", "bananas"]
    listed = store.listed(basket=basket, k=200, include_seen=True)
    assert {"pasta-3", "paint-7"} <= set(listed[:6])
    assert not set(basket) & set(listed)


def test_a_basket_with_a_user_has_their_staple_only_if_repeats_are_asked_for(store):
    staples = {user: f"{AISLES[user % 6]}-{user % 28}" for user in range(60)}

    def share(**query):
        return np.mean(
            [item in store.listed(store.user(u), ["bananas"], k=3, **query) for u, item in staples.items()]
        )

    assert (share(include_seen=True) > 0.9, share()) == (True, 0)


def test_the_next_order_starts_with_the_staple_and_buy_again_has_only_purchases(store):
    for number in range(20):
        user = store.user(number, ("view", "tea-29"))
        assert f"{AISLES[number % 6]}-{number % 28}" in store.listed(user, k=2, include_seen=True)
        bought = set(store.ids(likes_of(store.model, store.model.users.row(f"u{number}"))))
        assert set(store.listed(user, k=200, only_seen=True)) == bought
        assert set(store.listed(user, k=100, include_seen=True)) - bought


def test_one_event_years_after_the_export_keeps_the_staple_on_top(store):
    years_later = purchases(store.catalogue.rows(["tea-29"]), store.model.now + 5000 * DAY)
    users = [store.recommender.profile(store.model.users.row(f"u{n}"), years_later) for n in range(30)]
    found = [f"{AISLES[n % 6]}-{n % 28}" in store.listed(users[n], k=4, only_seen=True) for n in range(30)]
    assert np.mean(found) > 0.9


def test_each_kind_of_event_hides_what_the_contract_says(store):
    types = ["purchase", "cart", "view", "impression", "return", "dislike"]
    items = store.listed(store.user(0), k=6)
    user = store.user(0, *zip(types, items, strict=True))
    for query, expected in (
        ({}, types[1:4]),
        ({"include_seen": True}, types[:5]),
        ({"only_seen": True}, types[:1]),
    ):
        listed = store.listed(user, k=300, **query)
        assert [name for name, item in zip(types, items, strict=True) if item in listed] == expected


def test_ignored_impressions_lower_an_item_until_it_gets_a_response(store):
    top = store.listed(store.user(0), diversity=0)[0]

    def place(*types):
        return store.listed(store.user(0, *((name, top) for name in types)), k=300, diversity=0).index(top)

    assert place("impression") == 0
    assert place(*["impression"] * 8) > 10
    assert place(*["impression"] * 8, "click") == place("click") < place(*["impression"] * 8)


def test_dislikes_push_their_aisle_away(store):
    disliked = [f"tea-{n}" for n in range(10, 18)]
    counts = []
    for typed in (), [("dislike", item) for item in disliked]:
        lists = [store.listed(store.user(n, *typed), exclude=disliked) for n in range(0, 60, 6)]
        counts.append(sum(item.startswith("tea") for items in lists for item in items))
    assert counts[1] < 0.7 * counts[0]


def test_similar_items_stay_in_the_aisle_and_the_best_seller_gets_no_favour(store):
    for aisle in AISLES:
        assert all(aisle in item for item in store.similar(f"{aisle}-0"))
    assert "late-tea" in store.similar("tea-1")
    assert all(item.startswith("tea") for item in store.similar("late-tea"))
    assert "tea-6" in set(store.similar("tea-1")) - set(
        store.similar("tea-1", store.user(1, ("buy", "tea-6")))
    )


@pytest.mark.parametrize("item", ["late-tea", "added"])
def test_an_item_without_events_reaches_the_buyers_of_its_kind(grocer, item):
    shop = Shop(grocer[0], {"added": ItemChange(title="Tea kind2")})
    reached = Counter(n % 6 for n in range(USERS) if item in shop.listed(shop.user(n), k=60))
    buyers = reached[0] + reached[3]
    assert buyers > 0.5 * USERS / 3
    assert buyers > 2 * (reached[1] + reached[4])


def test_an_arrival_in_the_export_is_not_diluted_by_dead_stock(grocer):
    model = replace(grocer[0], unsold_share=1e-4)
    ids = [model.items[row] for row in range(len(model.items))]
    earlier = replace(model, items=Vocabulary.of([item.replace("late-tea", "gone") for item in ids]))
    retrained = with_arrivals(model, with_arrivals(model, earlier))
    listed = [Shop(each).listed(Shop(each).user(0), k=60) for each in (model, retrained)]
    assert [[item for item in items if item.startswith("late")] for items in listed] == [[], ["late-tea"]]


def test_new_items_that_share_a_stand_in_all_reach_its_buyers(grocer):
    twins = {f"twin {n}": ItemChange(title="notea0") for n in range(3)}
    others = {
        f"{aisle} {n}": ItemChange(title=f"no{aisle}{n}") for aisle in AISLES[1:] for n in range(0, 28, 3)
    }
    shop = Shop(grocer[0], twins | others)
    fan = shop.recommender.profile(None, recent=shop.catalogue.rows(["tea-0"]))
    assert set(twins) <= set(shop.ids(shop.recommender.match(shop.recommender.question(fan, Query(100)))))


def test_a_large_import_floods_nothing_and_can_still_be_listed(grocer):
    changes = {f"x{n}": ItemChange(None, [AISLES[n % 6], "import"], f"kind{n % 5}") for n in range(5000)}
    shop = Shop(grocer[0], changes)
    for user in None, shop.user(0), shop.user(1):
        assert sum(item in changes for item in shop.listed(user, k=100)) <= 10
        assert len(shop.listed(user, k=1000, category=["import"])) == 1000


def test_reranking_puts_the_new_items_of_a_users_aisles_first(store):
    candidates = dict.fromkeys(f"late-{aisle}" for aisle in AISLES)
    tops = []
    for number in range(60):
        question = store.recommender.question(store.user(number), Query(1))
        [top] = rerank(store.recommender, 1.0, question, candidates).item_ids
        tops.append(AISLES.index(top.removeprefix("late-")) % 3 == number % 3)
    assert np.mean(tops) > 0.8


def test_reasons_do_not_cite_what_everyone_buys(store):
    cited = Counter()
    for number in range(40):
        question = store.recommender.question(store.user(number), Query())
        bases, supporters = reasons_for(store.catalogue, question, store.recommender.recommend(question).rows)
        cited.update(
            store.catalogue.item_id(row) for row in supporters[bases == Basis.TOGETHER].flat if row >= 0
        )
    assert (cited.total() > 100, cited["bananas"]) == (True, 0)


def test_a_reason_needs_several_customers():
    pairs = [[0, 1]] * 6 + [[2, 3]] * 3 + [[4 + n, 5 + n] for n in range(50)]
    customers = np.array([0] * 6 + list(range(1, 54)), np.int32)
    table = neighbours.reasons(Orders(Ragged.from_lists(pairs), customers, np.zeros(len(pairs))), 60)
    assert (np.flatnonzero(np.diff(table.starts)).tolist(), table.items.tolist()) == ([2, 3], [3, 2])


def test_training_reports_each_placement_beside_its_baseline(grocer):
    rows = {row["task"]: row for row in grocer[1].metrics["placements"]}
    assert set(rows) == {"again", "together", "basket", "basket, with a user"}
    assert all(row["recall"] > 0.95 * row["baseline"]["recall"] > 0.2 for row in rows.values())


def test_a_refit_that_went_wrong_is_a_fault(grocer):
    model, users = grocer[0], np.arange(200, dtype=np.int32)
    holdout = Holdout(
        users, Ragged.from_lists(ranked(Shop(model).recommender, user, k=5).rows for user in users.tolist())
    )
    placement = model.placements["for_you"]
    network = placement.scorer.network
    network = network._replace(linear=-network.linear, output=-network.output)
    wrong = {
        **model.placements,
        "for_you": replace(placement, scorer=replace(placement.scorer, network=network)),
    }
    assert grocer[1].fault == refit_fault(model, model, holdout) == ""
    assert "after the refit" in refit_fault(model, replace(model, placements=wrong), holdout)


def test_the_last_click_counts_most_and_live_clicks_equal_a_history(tmp_path):
    """A visit walks along a ring of pages."""
    random, rows = np.random.default_rng(0), []
    for visit in range(3000):
        pages = random.integers(100) + np.cumsum(random.choice([1, 1, 1, 2, 37], 4))
        rows += [
            (f"v{visit}", f"p{page % 100}", START + 600 * visit + 20 * at) for at, page in enumerate(pages)
        ]
    model, provenance = train_quickly(load(tmp_path, csv("session_id,item_id,timestamp", rows)))
    shop = Shop(model)
    assert "session" in [row["task"] for row in provenance.metrics["placements"]]
    for first, last in (10, 60), (60, 10), (20, 21):
        clicks = shop.catalogue.rows([f"p{first}", f"p{last}"])
        history = shop.listed(shop.recommender.profile(None, recent=clicks), k=3, include_seen=True)
        live = shop.listed(
            shop.user("new", ("click", f"p{first}"), ("click", f"p{last}")), k=3, include_seen=True
        )
        assert history[0] == live[0] == f"p{last + 1}"


def test_a_small_shop_without_orders_finds_its_pairs_and_unsold_sequels(tmp_path):
    def title(series, volume):
        name = "".join(chr(0x4E00 + 7 * series + 1000 * at) for at in range(3))
        return f"{name}第{volume}卷" if series % 2 else f"Saga{series} of{series} volume {volume}"

    rows = [(f"u{s}", f"s{s}v{v}", START + DAY * (s + 9 * v)) for s in range(60) for v in (1, 2)]
    items = [(f"s{s}v{v}", title(s, v), f"genre{s % 3}") for s in range(60) for v in (1, 2, 3)]
    files = csv("user_id,item_id,timestamp", rows), csv("item_id,title,category", items)
    shop = Shop(train_quickly(load(tmp_path, *files))[0])
    for series in range(60):
        assert shop.listed(basket=[f"s{series}v1"], k=1) == [f"s{series}v2"]
        assert f"s{series}v3" in shop.similar(f"s{series}v1", k=3)


def test_an_order_is_its_id_or_else_a_visit():
    events = purchases(np.arange(7, dtype=np.int32), [0, 0, 600, 9000, 0, 0, 9000])
    events["order"][4:] = [5, 6, 5]
    orders = orders_of(np.array([0, 0, 0, 0, 1, 1, 1], np.int32), events, events[:0], purchases_only=True)
    assert [orders.items.at(row).tolist() for row in range(orders.items.size)] == [
        [0, 1, 2],
        [3],
        [4, 6],
        [5],
    ]


def test_one_huge_order_makes_no_table_of_all_pairs():
    order = Orders(Ragged.from_lists([range(5000)]), np.zeros(1, np.int32), np.zeros(1))
    table = neighbours.together(order, np.zeros(1, np.float32), 5000)
    assert 0 < len(table.items) <= 5000 * neighbours.MAX_TOGETHER


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("Café CAFÉ 2-pack", ["café", "2", "pack"]),
        ("緑茶の缶 XL", ["緑茶", "茶の", "の缶", "xl"]),
        ("हरी चाय", ["हरी", "चाय"]),
    ],
)
def test_titles_are_split_in_any_script(title, words):
    assert terms_of(title, {}, []) == words
