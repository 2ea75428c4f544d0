"""A seeded walk through events, stock, deletions, filters, pages and models, checked against plain sets."""

import random
import time
from collections import Counter, defaultdict

from divrec.live.updater import POLL_SECONDS

USERS = ["u1", "u2", "u3", "u450", "guest", "visitor"]
STEPS = 700


class Walk:
    def __init__(self, service, models):
        self.service, self.client, self.random = service, service.clients[0], random.Random(5)
        self.facts = models[0]
        self.versions = {service.site.publish(*facts.artifact): facts for facts in models[::-1]}
        service.await_version(list(self.versions)[-1])
        self.chosen, self.deleted, self.hidden = defaultdict(set), set(), set()
        self.listed, self.recategorised, self.recent = set(), {}, list(self.facts.items[:30])
        self.unfinished = []

    def some_items(self, most):
        source = self.random.choice([self.recent, self.facts.items, ["n1", "n2", "n3", "n4"]])
        return self.random.choices(source, k=self.random.randint(1, most))

    def categories(self, item_id):
        return self.recategorised.get(item_id, self.facts.categories.get(item_id, []))

    def choose(self):
        user_id, items = self.random.choice(USERS), self.some_items(8)
        self.client.choose(user_id, *items)
        self.chosen[user_id].update(items)

    def stock(self):
        items, available = self.some_items(60), self.random.random() < 0.4
        self.client.stock(items, available)
        self.hidden = self.hidden - set(items) if available else self.hidden | set(items)

    def describe(self):
        item_id = self.some_items(1)[0]
        self.recategorised[item_id] = self.facts.categories[self.random.choice(self.facts.items)]
        self.client.post("/items", items=[{"item_id": item_id, "categories": self.recategorised[item_id]}])
        self.listed.add(item_id)

    def delete(self):
        self.client.call("DELETE", f"/users/{(user_id := self.random.choice(USERS))}")
        self.deleted.add(user_id)
        self.chosen[user_id].clear()

    def swap(self):
        version = next(version for version, facts in self.versions.items() if facts is not self.facts)
        with self.service.site.registry() as registry:
            registry.activate(version)
        self.service.await_version(version)
        self.facts = self.versions[version]

    def change_worker(self):
        time.sleep(10 * POLL_SECONDS)
        self.client = next(client for client in self.service.clients if client is not self.client)

    def begin(self):
        pick, names = (
            self.random,
            sorted(set.intersection(*(set(f.category_counts(f.items)) for f in self.versions.values()))),
        )
        possible = {
            "category": pick.sample(names, pick.randint(1, 3)),
            "exclude_category": pick.sample(names, pick.randint(1, len(names) // 2)),
            "exclude": self.some_items(20),
            "max_per_category": pick.choice([1, 2, 10]),
            "include_seen": True,
            "diversity": pick.choice([0, 0.2, 1]),
            "details": True,
        }
        options = {name: value for name, value in possible.items() if pick.random() < 0.25}
        self.check(pick.choice(USERS), options | {"k": pick.choice([1, 10, 20, 100, 400])}, [])

    def turn_page(self):
        if self.unfinished:
            self.check(*self.unfinished.pop(self.random.randrange(len(self.unfinished))))

    def check(self, user_id, options, served):
        reply = self.client.recommend(user_id, **options)
        ids, catalogue = reply.ids, {*self.facts.items, *self.listed}
        seen = self.chosen[user_id] | (
            set() if user_id in self.deleted else self.facts.seen.get(user_id, set())
        )
        ruled_out = {
            *self.hidden,
            *served,
            *options.get("exclude", ()),
            *(() if "include_seen" in options else seen),
        }
        eligible = {
            item_id
            for item_id in catalogue - ruled_out
            if not set(self.categories(item_id)) & set(options.get("exclude_category", ()))
            and ("category" not in options or set(self.categories(item_id)) & set(options["category"]))
        }
        assert self.versions[reply.json["model_version"]] is self.facts
        assert len(ids) == len(set(ids) & eligible), (user_id, options)
        counts = Counter(
            name for item_id in [*served, *ids] if item_id in catalogue for name in self.categories(item_id)
        )
        cap, room = options.get("max_per_category", 1000), min(options["k"], 1000 - len(served))
        assert all(counts[name] <= cap for item_id in ids for name in self.categories(item_id))
        left = [
            item for item in eligible - set(ids) if all(counts[name] < cap for name in self.categories(item))
        ]
        assert len(ids) == room or not left, (user_id, options, len(served), len(ids), left[:5])
        self.recent = ids[:30] or self.recent
        if cursor := reply.json["next_cursor"]:
            self.unfinished = [*self.unfinished[-5:], (user_id, options | {"cursor": cursor}, served + ids)]


def test_no_list_has_a_wrong_item_or_comes_short(service, first, second):
    walk = Walk(service, [first, second])
    steps = [walk.begin, walk.turn_page, walk.choose, walk.stock, walk.describe] * 30
    steps += [walk.begin, walk.turn_page] * 40 + [walk.swap, walk.swap, walk.delete, walk.change_worker]
    for _ in range(STEPS // len(steps)):
        for step in walk.random.sample(steps, len(steps)):
            step()
