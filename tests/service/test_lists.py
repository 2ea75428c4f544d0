"""The list routes of a two-worker server that nothing is written to."""

import json
import socket
from contextlib import closing

import pytest

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged
from divrec.recommender import Recommender
from tests.service.facts import ODD_IDS
from tests.shop import ranked


def scored(item_ids, scores):
    return [{"item_id": item_id, "score": score} for item_id, score in zip(item_ids, scores, strict=True)]


@pytest.mark.parametrize("k", [1, 20, 300, 1000])
def test_a_reply_is_the_recommenders_list(service, first, k):
    recommender = Recommender(Catalogue(first.model))
    rows, scores, _ = ranked(recommender, 3, k=k)
    for client in service.clients:
        reply = client.recommend(first.users[3], k=k)
        assert reply.ids == [first.items[row] for row in rows]
        assert [item["score"] for item in reply.json["items"]] == pytest.approx(scores, abs=5.1e-5)
        assert (reply.json["source"], len(reply.ids)) == ("personal", k)


def test_ids_come_back_as_they_went_in(client, first):
    for user_id in ODD_IDS:
        reply = client.recommend(user_id)
        assert (reply.json["user_id"], reply.json["source"]) == (user_id, "personal")
        assert not first.seen[user_id] & set(reply.ids)
        assert user_id not in client.similar(user_id, include_seen=True).ids
    assert client.recommend("nobody", k=len(ODD_IDS), diversity=0).json["source"] == "popular"
    assert set(client.recommend("nobody", k=len(ODD_IDS), diversity=0).ids) == set(ODD_IDS)


def test_a_cached_reply_is_the_same_but_for_its_user(client):
    replies = [client.recommend(user_id, k=13) for user_id in ("u9", "u9", "u10", "x", "y")]
    assert [reply.headers["X-Cache"] for reply in replies] == ["miss", "hit", "miss", "miss", "hit"]
    assert replies[0].json == replies[1].json
    assert replies[4].json == replies[3].json | {"user_id": "y"}


def test_first_kept_alive_and_pipelined_requests_get_the_same_replies(service, client):
    users = ["u1", "u2", "u3", "u4"]
    expected = [client.recommend(user_id).json for user_id in users]
    requests = [f"GET /recommend/{user_id} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for user_id in users]
    with socket.create_connection(("127.0.0.1", service.port)) as link, closing(link.makefile("rb")) as file:

        def read():
            headers = dict(line.split(b": ") for line in list(iter(file.readline, b"\r\n"))[1:])
            return json.loads(file.read(int(headers[b"content-length"])))

        for _ in range(2):
            link.sendall(b"".join(requests))
            assert [read() for _ in users] == expected
        link.sendall(requests[0].replace(b"Host", b"Connection: close\r\nHost"))
        assert (read(), file.read()) == (expected[0], b"")


def test_diversity_trades_relevance_for_categories(client, first):
    lists = [[client.recommend(user, diversity=level).ids for user in first.users[:20]] for level in (0, 1)]
    plain, varied = (sum(len(first.category_counts(ids)) for ids in level) for level in lists)
    assert varied > 1.2 * plain


def test_filters_apply_before_selection(client, first):
    near = first.category_counts(client.recommend("u5", k=50, diversity=0).ids)
    far = next(name for name in first.category_counts(first.items) if name not in near)
    wanted = set(first.members(far)) - first.seen["u5"]
    reply = client.recommend("u5", category=far, k=1000)
    assert (set(reply.ids), reply.json["next_cursor"]) == (wanted, None)

    favourite, top = near.most_common(1)[0][0], client.recommend("u5").ids
    without = client.recommend("u5", exclude_category=[favourite, far], exclude=[*top, "unknown"], k=100).ids
    assert len(without) == 100
    assert not {favourite, far} & set(first.category_counts(without))
    assert not set(top) & set(without)

    capped = client.recommend("u5", max_per_category=1, diversity=0, k=10).ids
    assert (len(capped), max(first.category_counts(capped).values())) == (10, 1)
    assert first.seen["u5"] & set(client.recommend("u5", include_seen=True, k=300).ids)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("category=Nope", "'Nope'"),
        ("exclude_category=Nope", "'Nope'"),
        ("categroy=Tea", "categroy: unknown parameter"),
        ("k=0", "k:"),
        ("k=1001", "k:"),
        ("k=1&k=2", "k: given more than once"),
        ("diversity=nan", "diversity:"),
        ("max_per_category=0", "max_per_category:"),
        ("exclude=%ff", "not UTF-8"),
        ("cursor=abc", "cursor: it is damaged"),
    ],
)
def test_a_bad_parameter_is_named(client, query, named):
    for path in ("/recommend/u1", "/similar/7"):
        reply = client.call("GET", f"{path}?{query}")
        assert (reply.status, named in reply.json["detail"]) == (422, True), reply.json


def test_pages_continue_one_list_across_workers_to_a_thousand(service, first):
    pages = [service.clients[0].recommend("u6", k=150)]
    while cursor := pages[-1].json["next_cursor"]:
        pages.append(service.clients[len(pages) % 2].recommend("u6", k=150, cursor=cursor))
    paged = [item_id for page in pages for item_id in page.ids]
    assert len(paged) == len(set(paged) - first.seen["u6"]) == 1000
    whole = service.clients[0].recommend("u6", k=1000).ids
    assert sum(a == b for a, b in zip(paged, whole, strict=True)) > 950


def test_a_session_is_ranked_like_its_history(client, first):
    category = first.categories[first.items[0]][0]
    history = first.members(category)[:4]
    reply = client.post("/recommend", history=[*history, "unknown"], diversity=0)
    assert (reply.json["source"], reply.json["user_id"], len(reply.ids)) == ("session", None, 20)
    assert not set(history) & set(reply.ids)
    popular = client.post("/recommend", history=["unknown"], diversity=0)
    assert popular.json["source"] == "popular"
    assert first.category_counts(reply.ids)[category] > first.category_counts(popular.ids)[category]
    long = client.post("/recommend", history=first.items[:-5] * 4)
    assert set(long.ids) == set(first.items[-5:])


def test_similar_items_share_a_category_more_often_than_chance(client, first):
    items = [first.items[row] for row in first.model.by_popularity[:20]]
    shared = sum(
        first.category_counts(client.similar(item_id, k=10, diversity=0).ids)[first.categories[item_id][0]]
        for item_id in items
    )
    chance = (
        sum(len(first.members(first.categories[item_id][0])) for item_id in items) * 10 / len(first.items)
    )
    assert shared > 2 * chance
    reply = client.similar("nothing")
    assert (reply.status, reply.json["detail"]) == (404, "unknown item 'nothing'")


def test_together_is_a_basket_of_one_and_a_user_changes_each_kind_of_list(client, first):
    item, seen = "a/b", first.seen["u11"]
    together = client.get("/together/a%2Fb", k=300)
    assert together.json == client.post("/recommend", basket=[item, "unknown", item], k=300).json
    assert (together.json["source"], item in together.ids) == ("session", False)
    assert together.ids not in (client.similar(item, k=300).ids, client.recommend("nobody", k=300).ids)
    assert client.get("/together/nothing").status == 404
    for route in "together", "similar":
        plain, own = (client.get(f"/{route}/a%2Fb", k=1000, **more) for more in ({}, {"user_id": "u11"}))
        assert (own.json["user_id"], own.json["source"]) == ("u11", "personal")
        assert (bool(seen & set(plain.ids)), seen & set(own.ids)) == (True, set())


def test_a_body_may_name_a_user_and_add_to_their_history(client, first):
    mine = client.recommend("u12")
    assert client.post("/recommend", user_id="u12").json == mine.json
    extended = client.post("/recommend", user_id="u12", history=mine.ids[:2], k=500).ids
    assert not {*mine.ids[:2], *first.seen["u12"]} & set(extended)
    assert client.post("/recommend", k=5).json["detail"] == "body: give a user_id, a history or a basket"


def test_buy_again_lists_a_users_purchases_and_says_so(client, first):
    items = client.recommend("u13", only_seen=True, k=1000, details=True).json["items"]
    assert {item["item_id"] for item in items} == first.seen["u13"]
    assert {item["reason"]["basis"] for item in items} == {"again"}
    assert client.recommend("nobody", only_seen=True).ids == []


def test_rerank_varies_the_callers_list_on_any_scale(client, first):
    names = [name for name, _ in first.category_counts(first.items).most_common(5)]
    ids = list(dict.fromkeys(item for name in names for item in first.members(name)[:12]))
    scores = [1 - place / 100 for place in range(len(ids))]
    varied = client.post("/rerank", items=scored(ids, scores), k=10, diversity=1)
    assert len(first.category_counts(varied.ids)) > len(first.category_counts(ids[:10]))
    assert varied.json["items"] == scored(varied.ids, [scores[ids.index(item)] for item in varied.ids])
    for scale, shift in (1e300, 0), (1e-9, 0), (50, -1e4):
        rescaled = scored(ids, [score * scale + shift for score in scores])
        assert client.post("/rerank", items=rescaled[::-1], k=10, diversity=1).ids == varied.ids
    bare = [{"item_id": item_id} for item_id in ids]
    assert client.post("/rerank", items=bare, k=10, diversity=1).ids == varied.ids
    assert client.post("/rerank", items=bare, k=1000, diversity=0).ids == ids
    lopsided = scored(ids, [1e15, *scores[1:]])
    assert client.post("/rerank", items=lopsided, k=1000, diversity=0).ids == ids


def test_rerank_keeps_unknown_items_and_takes_every_option(client, first):
    seen, fresh = first.likes["u7"][0], client.recommend("u7", k=30, diversity=0)
    items = [{"item_id": item_id} for item_id in ["mine", seen, *fresh.ids[::-1], "mine", "other"]]
    reply = client.post("/rerank", user_id="u7", items=items, k=100, diversity=0, exclude=["other"])
    assert sorted(reply.ids) == sorted(["mine", *fresh.ids])
    by_score = sorted(fresh.json["items"], key=lambda item: -item["score"])
    assert [item for item in reply.json["items"] if item["item_id"] != "mine"] == by_score
    assert seen in client.post("/rerank", user_id="u7", items=items, k=100, include_seen=True).ids

    whole, start = (client.post("/rerank", items=items, k=k, details=True) for k in (100, 7))
    rest = client.post("/rerank", items=items, k=100, details=True, cursor=start.json["next_cursor"])
    assert start.json["items"] + rest.json["items"] == whole.json["items"]
    category = first.categories[fresh.ids[0]][0]
    inside = client.post("/rerank", items=items, category=[category], max_per_category=1).ids
    assert (len(inside), category in first.categories[inside[0]]) == (1, True)
    assert client.post("/rerank", items=[], exclude=["7"], details=True).ids == []


def test_details_give_true_reasons(client, first):
    model, related = first.model, Ragged(*first.model.neighbours["reasons"][:2])
    start = client.recommend("u8", k=5, details=True)
    items = (
        start.json["items"]
        + client.recommend("u8", k=600, details=True, cursor=start.json["next_cursor"]).json["items"]
    )
    assert [{"item_id": item["item_id"], "score": item["score"]} for item in items[:5]] == client.recommend(
        "u8", k=5
    ).json["items"]
    covered = set()
    for item in items:
        row, reason = first.items.index(item["item_id"]), item["reason"]
        assert (item["title"], item["categories"]) == (model.titles[row], first.categories[item["item_id"]])
        added = [name for name in item["categories"] if name not in covered]
        assert reason["adds_category"] == (added[0] if added else None)
        assert "adds" not in reason["text"]
        covered.update(added)
        assert set(reason["because_of"]) <= set(first.likes["u8"])
        for liked in map(first.items.index, reason["because_of"]):
            assert reason["basis"] == "together" or set(item["categories"]) & set(
                first.categories[first.items[liked]]
            )
            assert (row in related.at(liked)) == (reason["basis"] == "together")
            assert (
                reason["basis"] == "together"
                or model.matching.inputs[liked] @ model.matching.items[row] > -0.01
            )
    assert {"together", "similar"} <= {item["reason"]["basis"] for item in items}
    assert client.recommend("nobody", details=True).json["items"][0]["reason"]["basis"] == "popular"


@pytest.mark.parametrize(
    ("path", "field", "row", "limit"),
    [
        ("/events", "events", {"user_id": "u", "item_id": "i"}, 10_000),
        ("/items", "items", {"item_id": "i"}, 10_000),
        ("/rerank", "items", {"item_id": "i"}, 5000),
        ("/recommend", "history", "i", 5000),
    ],
)
def test_too_many_rows_are_refused(client, path, field, row, limit):
    reply = client.post(path, **{field: [row] * (limit + 1)})
    assert (reply.status, f"at most {limit} items" in reply.json["detail"]) == (422, True)


def test_long_ids_and_large_bodies_are_refused(service, client):
    assert client.recommend("é" * 256).status == 200
    for bad in ("é" * 257, "", "a\0b"):
        assert client.recommend(bad).json["detail"].startswith("user_id:")
    assert client.get("/recommend/%ff").status == 422
    assert client.recommend("u1", exclude=["x" * 250] * 260).json["detail"].startswith("the URL is longer")
    with service.client() as announcing:  # refused before any of the body is sent
        assert announcing.call("POST", "/events", b"", {"Content-Length": str(8 * 2**20 + 1)}).status == 413
    assert client.call("POST", "/events", iter([b" " * 2**20] * 9)).status == 413


def test_other_mistakes_are_json_too(client):
    assert client.call("POST", "/recommend", b"{nope").json["detail"].startswith("body: Invalid JSON")
    assert client.call("POST", "/recommend", b'\xef\xbb\xbf{"history": []}').status == 200
    assert client.call("POST", "/recommend?k=5", {"history": []}).json["detail"].startswith("k: unknown")
    assert client.post("/recommend", history=[], kk=1).json["detail"] == "kk: unknown parameter"
    assert (
        client.post("/rerank", items=[{"item_id": "7", "scor": 1}])
        .json["detail"]
        .startswith("items[0].scor:")
    )
    wrong = client.get("/events")
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")
    assert client.get("/nothing").json == {"detail": "Not Found"}
    assert "swagger" in client.get("/docs").json
