"""Experiments over HTTP and from the command line, on two workers."""

import json
import time
from collections import Counter, defaultdict
from itertools import cycle

import pytest

from divrec.live.recorder import FLUSH_SECONDS
from tests.service.servers import Client, Postgres, Service, Site, assert_refused, eventually

VARIETY = {"plain": {"share": 0.5, "options": {"diversity": 0, "k": 7}}, "varied": {"share": 0.5}}


def start(client, name, arms):
    reply = client.call("PUT", f"/experiments/{name}", {"arms": arms})
    assert reply.status == 200, reply.json
    return reply.json


def one_in_each_arm(client, name):
    found = {}
    for number in range(1, 21):
        found.setdefault(client.recommend(f"u{number}", experiment=name).json["arm"], f"u{number}")
    assert len(found) == 2
    return found


def users_by_arm(client, name):
    return {arm: each["users"] for arm, each in client.get(f"/experiments/{name}").json["arms"].items()}


def test_two_models_side_by_side_through_a_restart(site, first, second):
    old, new = site.publish(*second.artifact), site.publish(*first.artifact)
    versions, both = {"old": old, "new": new}, [item for item in first.items if item in second.items]
    arms, sent, bought = {}, defaultdict(Counter), defaultdict(set)

    def visit(numbers):
        for number, client in zip(numbers, cycle(service.clients), strict=False):
            reply = client.recommend(user := f"u{number}", experiment="canary", k=5)
            arm = arms.setdefault(user, reply.json["arm"])
            assert (reply.json["arm"], reply.json["model_version"]) == (arm, versions[arm])
            events = [{"item_id": item, "event_type": "click"} for item in reply.ids[: number % 3]]
            sent[arm]["clicks"] += len(events)
            if number % 4 == 0:
                events.append({"item_id": both[number], "value": number + 0.25})
                sent[arm].update(purchases=1, revenue=number + 0.25)
                bought[user].update(first.categories[both[number]])
            client.record(user, *events)

    with Service(site) as service:
        service.clients[0].choose("u4", both[0])  # before their first list
        start(
            service.clients[0],
            "canary",
            {arm: {"share": 0.5, "model_version": v} for arm, v in versions.items()},
        )
        eventually(lambda: all(c.recommend("u1", experiment="canary").json["arm"] for c in service.clients))
        visit(range(1, 41))
        service.disconnect()
        assert service.stop() == 0
        service.start()
        visit(range(60, 20, -1))
        client = service.clients[0]
        eventually(lambda: users_by_arm(client, "canary") == Counter(arms.values()))
        report = client.get("/experiments/canary").json
        for user, categories in bought.items():
            sent[arms[user]].update(conversion=1, categories=len(categories))
        for name, arm in report["arms"].items():
            totals = {metric: each["mean"] * arm["users"] for metric, each in arm["metrics"].items()}
            assert totals == pytest.approx(dict(sent[name]))

        # A worker keeps a user's history for each model, whichever it is asked for first.
        user = next(user for user in map("u{}".format, range(3, 61, 6)) if arms[user] == "old")
        client.choose(user, *both[100:105])
        service.clients[1].user(user)  # which catches up with the database
        asks = [{"k": 11}, {"k": 11, "experiment": "canary"}]
        in_order = [service.clients[0].recommend(user, **options).json for options in asks]
        assert [service.clients[1].recommend(user, **options).json for options in asks[::-1]] == in_order[
            ::-1
        ]

        # Both arms outlive two trainings and a prune, and follow events and the stock.
        site.publish(*first.artifact)
        service.await_version(site.publish(*first.artifact))
        with site.registry() as registry:
            assert registry.prune(0) == []
        for arm, user in one_in_each_arm(client, "canary").items():
            client.recommend(user)
            chosen, gone, *_ = client.recommend(user, experiment="canary").ids
            client.choose(user, chosen)
            client.stock([gone], False)

            def follows(worker, arm=arm, user=user, hidden=frozenset([chosen, gone])):
                reply = worker.recommend(user, experiment="canary")
                return reply.json["model_version"] == versions[arm] and hidden.isdisjoint(reply.ids)

            service.everywhere(follows)

        with site.registry() as registry:
            registry.activate(old)
        service.await_version(old)
        visit(range(1, 4))
        service.roll_back()

        kept = client.call("POST", "/experiments/canary/stop").json
        assert (kept["status"], users_by_arm(client, "canary")) == ("stopped", Counter(arms.values()))
        service.everywhere(lambda worker: worker.recommend("u1", experiment="canary").json["arm"] is None)
        client.choose("u1", both[1])
        client.forget("u4")
        assert service.clients[1].get("/experiments/canary").json == kept
        with site.registry() as registry:
            assert registry.prune(0) == [new]  # the other was the last to be replaced
        assert '"level": "error"' not in service.log, service.log


def test_an_arms_options_replace_the_requests_on_every_route_and_page(service, client, first):
    start(client, "variety", VARIETY)
    candidates = [{"item_id": item} for item in first.items[:60]]
    routes = [
        lambda user, **options: client.recommend(user, **options),
        lambda user, **options: client.post("/recommend", user_id=user, basket=["7"], **options),
        lambda user, **options: client.get("/together/7", user_id=user, **options),
        lambda user, **options: client.similar("7", user_id=user, **options),
        lambda user, **options: client.post("/rerank", user_id=user, items=candidates, **options),
    ]
    for arm, user in one_in_each_arm(client, "variety").items():
        for ask in routes:
            asked = {"k": 9, "diversity": 1}
            for _ in range(2):
                reply = ask(user, experiment="variety", **asked).json
                assert reply == ask(user, **asked | VARIETY[arm].get("options", {})).json | {"arm": arm}
                asked["cursor"] = reply["next_cursor"]
        service.everywhere(
            lambda c, arm=arm, user=user: c.recommend(user, experiment="variety").json["arm"] == arm
        )


def test_only_a_list_that_was_given_in_an_arm_is_recorded(client):
    start(client, "present", {"ours": {"share": 0.5, "external": True}, "divrec": {"share": 0.5}})
    users = one_in_each_arm(client, "present")
    reply = client.recommend(users["ours"], experiment="present").json
    assert (reply["items"], reply["next_cursor"], reply["arm"]) == ([], None, "ours")
    assert client.metric("experiment_lists_total", experiment="present", arm="ours") >= 2
    assert sum(users_by_arm(client, "present").values()) == 20

    start(client, "quiet", VARIETY)
    assert client.similar("no such item", user_id="u1", experiment="quiet").status == 404
    for reason, options in (
        ("no_user", {"experiment": "quiet"}),
        ("not_running", {"experiment": "made-up", "user_id": "u1"}),
    ):
        before = client.metric("experiment_lists_total", result=reason)
        plain = client.similar("7", **{name: value for name, value in options.items() if name == "user_id"})
        assert client.similar("7", **options).json == plain.json | {"arm": None}
        assert client.metric("experiment_lists_total", result=reason) == before + 1
    assert "made-up" not in client.get("/metrics").json
    client.recommend("leaver", experiment="quiet")
    client.forget("leaver")
    assert users_by_arm(client, "quiet") == {"plain": 0, "varied": 0}


@pytest.mark.parametrize(
    ("arm", "cause"),
    [
        ({"share": 0.4}, "add up to 0.9"),
        ({"options": {"diversity": 2}}, "arms.b.options.diversity: "),
        ({"options": {"cursor": "x"}}, "arms.b.options.cursor: unknown"),
        ({"options": {"filter": ["colour=red"]}}, "arms.b: filter: unknown field 'colour'"),
        ({"options": {"show": ["colour"]}}, "arms.b: show: unknown field 'colour'"),
        ({"model_version": "nope"}, "arms.b: there is no model version 'nope'"),
        ({"external": True, "options": {"k": 3}}, "an external arm takes no options"),
    ],
)
def test_a_wrong_arm_starts_nothing(client, arm, cause):
    reply = client.call(
        "PUT", "/experiments/wrong", {"arms": {"a": {"share": 0.5}, "b": {"share": 0.5} | arm}}
    )
    assert (reply.status, cause in reply.json["detail"]) == (422, True), reply.json
    assert (
        client.get("/experiments/wrong").status
        == client.call("POST", "/experiments/wrong/stop").status
        == 404
    )


def test_arms_never_change(client):
    assert start(client, "fixed", VARIETY) == start(client, "fixed", VARIETY)
    for arms in dict(reversed(VARIETY.items())), VARIETY | {"varied": {"share": 0.5, "options": {"k": 3}}}:
        assert client.call("PUT", "/experiments/fixed", {"arms": arms}).status == 409
    client.call("POST", "/experiments/fixed/stop")
    assert client.call("PUT", "/experiments/fixed", {"arms": VARIETY}).status == 409


def test_commands_a_backup_and_a_damaged_model(tmp_path, first):
    site, plan = Site(tmp_path / "home", api_key="a", admin_key="b"), tmp_path / "plan.json"
    canary, _ = site.publish(*first.artifact), site.publish(*first.artifact)
    arms = {"active": {"share": 0.5}, "canary": {"share": 0.5, "model_version": canary}}
    plan.write_text("{")
    assert_refused(site.run("experiments", "start", "try", plan), "plan.json: Invalid JSON")
    plan.write_text(json.dumps({"arms": arms}))
    assert site.run("experiments", "start", "try", plan).returncode == 0
    file = tmp_path / "home" / "models" / canary / "popularity.npy"
    sound = file.read_bytes()
    with Service(site, workers=1) as service, Client(service.port, "a") as shop:
        arm = shop.recommend("u1", experiment="try").json["arm"]
        for method, path in ("GET", ""), ("GET", "/try"), ("PUT", "/try"), ("POST", "/try/stop"):
            assert shop.call(method, f"/experiments{path}").status == 403
        [row] = eventually(lambda: service.clients[0].user("u1")["experiments"])
        assert (row["experiment"], row["arm"]) == ("try", arm)
        assert site.run("backup", tmp_path / "backup").returncode == 0
        assert service.stop() == 0

        file.write_bytes(sound[:-1])
        service.start()
        [client] = service.clients
        assert {client.recommend(f"u{n}", experiment="try").json["arm"] for n in range(20)} == {None}
        assert client.metric("experiment_lists_total", result="no_model") == 20
        assert "damaged" in client.call("PUT", "/experiments/again", {"arms": arms}).json["detail"]

    restored = Site(tmp_path / "restored")
    assert restored.run("restore", tmp_path / "backup").returncode == 0
    assert restored.run("experiments", "list").stdout.splitlines()[1].split()[:2] == ["try", "running"]
    assert restored.run("experiments", "stop", "try").stdout.endswith("stopped too early.\n")
    assert json.loads(restored.run("experiments", "show", "try", "--json").stdout)["arms"][arm]["users"] == 1


def test_users_who_came_during_an_outage_are_recorded_after_it(tmp_path, first):
    with Postgres() as database:
        site = Site(tmp_path, database_url=database.new_database())
        site.publish(*first.artifact)
        with Service(site, workers=1) as service:
            [client] = service.clients
            start(client, "variety", VARIETY)
            database.stop()
            arms = Counter(client.recommend(f"u{n}", experiment="variety").json["arm"] for n in range(30))
            eventually(lambda: client.metric("database_up") == 0)
            assert client.get("/experiments/variety").status == 503
            time.sleep(2 * FLUSH_SECONDS)
            database.start()
            eventually(lambda: client.get("/experiments/variety").status == 200)
            assert users_by_arm(client, "variety") == arms
