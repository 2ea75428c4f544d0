"""What live state costs: the rate of writes, and lists, memory and start-up with many events.

    python benchmarks/live.py [--events 1000000] [--routes]

It copies the active model (DIVREC_HOME and so on) into two temporary SQLite deployments, each with one
worker on one core and the cache off. One stays as trained; the other takes the events, and has 30% of
its items hidden. wrk loads the two in turn. Needs Linux and wrk.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from harness import serving

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.registry import Registry

BATCH = 500
HIDDEN_SHARE = 0.3


def post_events(worker, count, users, items, pick):
    """Events a second, from one client that waits for each commit."""
    seconds = 0.0
    for _ in range(count // BATCH):
        pairs = zip(pick.choices(users, k=BATCH), pick.choices(items, k=BATCH), strict=True)
        body = json.dumps({"events": [{"user_id": user, "item_id": item} for user, item in pairs]})
        started = time.perf_counter()
        worker.call("/events", body)
        seconds += time.perf_counter() - started
    return count // BATCH * BATCH / seconds


def hide(worker, items):
    for start in range(0, len(items), 10_000):
        changes = [{"item_id": item, "available": False} for item in items[start : start + 10_000]]
        worker.call("/items", json.dumps({"items": changes}))


def kept_share(plain, live, users, k, seconds):
    paths = [f"/recommend/{quote(user, safe='')}?k={k}" for user in users]
    rounds = [[worker.per_second(paths, seconds) for worker in (plain, live)] for _ in range(3)]
    shares = [round(changed / trained, 2) for trained, changed in rounds]
    return {
        "as_trained_per_second": round(statistics.median(pair[0] for pair in rounds)),
        "share_by_round": shares,
    }


def route_costs(worker, model, users, items, pick):
    """Each route's median time over that of the plain request of its k, as one client sees them."""
    user, item = quote(users[0], safe=""), quote(items[0], safe="")
    category = quote(model.categories[len(model.categories) - 1], safe="") if len(model.categories) else None

    def microseconds(path, body=None):
        times = []
        for _ in range(200):
            started = time.perf_counter()
            worker.call(path, body)
            times.append(time.perf_counter() - started)
        return statistics.median(times) * 1e6

    deep = json.loads(worker.call(f"/recommend/{user}?k=700"))["next_cursor"]
    for k in (10, 300):
        plain = f"/recommend/{user}?k={k}"
        requests = {
            "details": (f"{plain}&details=true",),
            "page after 700": (f"{plain}&cursor={deep}",),
            "max_per_category=2": (f"{plain}&max_per_category=2",),
            **({"one category": (f"{plain}&category={category}",)} if category else {}),
            "similar": (f"/similar/{item}?k={k}",),
        }
        for size in (20, 5000):
            body = {"k": k, "history": pick.choices(items, k=size)}
            requests[f"session of {size}"] = "/recommend", json.dumps(body)
        for size in (3 * k, 5000):
            body = {
                "k": k,
                "items": [{"item_id": i, "score": pick.random()} for i in pick.choices(items, k=size)],
            }
            requests[f"rerank {size}"] = "/rerank", json.dumps(body)
        base = microseconds(plain)
        ratios = {name: round(microseconds(*request) / base, 1) for name, request in requests.items()}
        print(json.dumps({"k": k, "plain_microseconds": round(base), **ratios}), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=3, help="for each run of wrk")
    parser.add_argument("--routes", action="store_true", help="time the other list routes instead")
    options, pick = parser.parse_args(), random.Random(0)
    with Registry(Settings()) as registry:
        model = registry.load()[0]
    users, items = ([ids[row] for row in range(len(ids))] for ids in (model.users, model.items))
    pick.shuffle(users)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("plain", "live"):
            with Registry(Settings(home=folder / name, database_url=None, store_url=None)) as registry:
                registry.publish(model, Provenance())
        with serving(folder / "plain") as plain:
            if options.routes:
                return route_costs(plain, model, users, items, pick)
            stored = 0
            for total in (options.events // 10, options.events):
                with serving(folder / "live") as live:
                    if not stored:
                        hide(live, pick.sample(items, int(HIDDEN_SHARE * len(items))))
                    rate, stored = post_events(live, total - stored, users, items, pick), total
                with serving(folder / "live") as live:
                    figures = {"events": total, "events_per_second": round(rate)}
                    for k in (300, 10):
                        figures[f"k={k}"] = kept_share(plain, live, users, k, options.seconds)
                    figures["start_seconds"] = [round(worker.start_seconds, 1) for worker in (plain, live)]
                    figures["private_megabytes"] = [
                        round(worker.private_megabytes()) for worker in (plain, live)
                    ]
                    print(json.dumps(figures), flush=True)
    return None


if __name__ == "__main__":
    main()
