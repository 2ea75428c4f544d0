"""Every kind of list request, for users and items drawn from a model's events."""

import json
import random
from urllib.parse import quote

import numpy as np


def plain_paths(model, k, count=20_000):
    rows = random.Random(0).choices(range(len(model.users)), k=count)
    return [f"/recommend/{quote(model.users[row], safe='')}?k={k}" for row in rows]


def requests_by_kind(model, worker, k):
    """A body follows its path after a tab."""
    plain, pick = plain_paths(model, k, 500), np.random.default_rng(0)
    users = [model.users[row] for row in pick.integers(len(model.users), size=500)]

    def chosen(count):
        return [model.items[row] for row in pick.choice(model.events["item"], count)]

    def candidates(count):
        rows = pick.choice(len(model.items), min(count, len(model.items)), replace=False)
        return [{"item_id": model.items[row], "score": pick.random()} for row in rows]

    def posts(path, body, count=500):
        return [f"{path}\t{json.dumps({'k': k, **body(user)})}" for user in users[:count]]

    def after_700(path):
        return f"{path}&cursor={json.loads(worker.call(path.replace(f'?k={k}', '?k=700')))['next_cursor']}"

    items = [quote(item, safe="") for item in chosen(500)]
    return {
        "details": [f"{path}&details=true" for path in plain],
        "show": [f"{path}&show=category" for path in plain],
        "include_seen": [f"{path}&include_seen=true" for path in plain],
        "only_seen": [f"{path}&only_seen=true" for path in plain],
        "page after 700": list(map(after_700, plain[:200])),
        "unknown user": [f"/recommend/nobody-{number}?k={k}" for number in range(500)],
        "together": [f"/together/{item}?k={k}" for item in items],
        "similar": [f"/similar/{item}?k={k}" for item in items],
        "basket of 4": posts("/recommend", lambda _: {"basket": chosen(4)}),
        "basket of 4, with a user": posts("/recommend", lambda user: {"basket": chosen(4), "user_id": user}),
        "next click after 4": posts("/recommend", lambda _: {"history": chosen(4), "include_seen": True}),
        "session of 20": posts("/recommend", lambda _: {"history": chosen(20)}),
        "session of 5,000": posts("/recommend", lambda _: {"history": chosen(5000)}, 10),
        "rerank 3k": posts("/rerank", lambda _: {"items": candidates(3 * k)}, 50),
        "rerank 5,000": posts("/rerank", lambda _: {"items": candidates(5000)}, 10),
    }
