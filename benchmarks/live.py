"""What live state costs: the rate of writes, and lists, memory and start-up with many events.

    python benchmarks/live.py [--events 1000000] [--database-url URL]

It copies the active model (DIVREC_HOME and so on) into two temporary deployments, each with one worker on
one core and the cache off. One stays as trained. The other takes the events, and has 30% of its items hidden;
it is on SQLite, or on the empty PostgreSQL database that is named. wrk loads the two in turn, each time on a
worker that has just started. Needs Linux and wrk.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from harness import serving, show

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


def kept_share(plain, live, users, k):
    paths = [f"/recommend/{quote(user, safe='')}?k={k}" for user in users]
    plain.per_second(paths, 1)
    shares = [live.per_second(paths, 1) / plain.per_second(paths, 1) for _ in range(7)]
    return {"first_second": round(shares[0], 2), "later": round(statistics.median(shares[1:]), 2)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--database-url")
    options, pick = parser.parse_args(), random.Random(0)
    with Registry(Settings()) as registry:
        model = registry.load()[0]
    users, items = ([ids[row] for row in range(len(ids))] for ids in (model.users, model.items))
    pick.shuffle(users)

    with tempfile.TemporaryDirectory() as scratch:
        folder, database = Path(scratch), {"DIVREC_DATABASE_URL": options.database_url or ""}
        for name, url in ("plain", None), ("live", options.database_url):
            with Registry(Settings(home=folder / name, database_url=url, store_url=None)) as registry:
                registry.publish(model, Provenance())
        with serving(folder / "live", **database) as live:
            hide(live, pick.sample(items, int(HIDDEN_SHARE * len(items))))
            figures = {"events_per_second": round(post_events(live, options.events, users, items, pick))}
        with serving(folder / "plain") as plain:
            for k in (300, 10):
                with serving(folder / "live", **database) as live:
                    figures[f"k={k}"] = kept_share(plain, live, users, k)
                    figures["start_seconds"] = [round(worker.start_seconds, 1) for worker in (plain, live)]
                    figures["private_mib"] = [round(worker.private_megabytes()) for worker in (plain, live)]
    show(live="PostgreSQL" if options.database_url else "SQLite", **figures)


if __name__ == "__main__":
    main()
