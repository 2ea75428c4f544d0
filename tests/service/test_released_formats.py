"""A home folder that release 0.1.0 (58a3bc5) wrote, with the replies that it gave.

It has a `paper` model of a small synthetic shop with ratings, then events, catalogue changes and a deletion,
then a default model trained with those, and then more events and a new item.
"""

import json
from pathlib import Path
from zipfile import ZipFile

from tests.service.servers import Service, Site

FIXTURE = Path(__file__).parents[1] / "fixtures" / "release_0_1.zip"


def test_it_opens_whole_serves_the_same_lists_and_can_be_rolled_back_to(tmp_path, first):
    with ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path)
    site, replies = Site(tmp_path), json.loads((tmp_path / "replies.json").read_text())
    with Service(site, workers=1) as service:
        [client] = service.clients
        assert client.get("/readyz").json["model_version"] == next(iter(replies))
        service.await_version(site.publish(*first.artifact))
        for version, requests in replies.items():
            assert site.run("models", "rollback").returncode == 0
            service.await_version(version)
            for request in requests:
                # An item without events now takes its place in another way.
                ids = client.call(request["method"], request["path"], request["body"]).ids
                now, then = ([item for item in each if item != "arrival"] for each in (ids, request["ids"]))
                assert len(ids) == len(request["ids"])
                assert now[:3] == then[:3] or "arrival" in ids[:3], request
                assert len(set(now) & set(then)) >= 0.85 * len(then), request
            sources = [client.recommend(user).json["source"] for user in ("3", "guest", "late")]
            assert sources == ["popular", "personal", "personal"]
            everything = client.recommend("nobody", k=1000, details=True).json["items"]
            items = {item["item_id"]: item for item in everything}
            assert "P0011" not in items
            assert (items["P0012"]["title"], items["P0013"]["categories"]) == ("Renamed", ["Desks"])
            assert items["arrival"]["title"] == "Just in"
            assert len(client.get("/together/P0010").ids) == 20
            assert site.run("evaluate").returncode == 0
        arms = {version: {"share": 0.5, "model_version": version} for version in replies}
        assert client.call("PUT", "/experiments/both", {"arms": arms}).status == 200
        tried = [client.recommend(str(user), experiment="both").json for user in range(20)]
        assert {(reply["arm"], reply["model_version"]) for reply in tried} == {(each, each) for each in arms}
        retried = [{"user_id": "2", "item_id": "P0100", "event_id": "2/P0100"}]
        assert client.post("/events", events=retried).json["duplicates"] == 1
