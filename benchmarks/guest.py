"""What one very busy id costs the other users, on SQLite and PostgreSQL; and the rate of writes.

    python benchmarks/guest.py [--earlier FOLDER]

It copies the active model (DIVREC_HOME and so on) into a temporary deployment for each database, with one
worker on one core and the cache off. One client asks for other users' lists as fast as it can, while a
second sends an event and then asks for a list, ten times a second. Rounds take turns: the second client
rests, is an ordinary visitor, or is a guest with 200,000 events. Needs Linux and PostgreSQL's programs.

--earlier is the `service` folder of another divrec, whose rate of writes is measured in turn with this
one's. It gets a copy of DIVREC_HOME, which must be one that it can open.
"""

import argparse
import itertools
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import quote

import numpy as np
from harness import Worker, serving
from live import post_events

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.journal import Journal
from divrec.storage.registry import Registry

sys.path.append(str(Path(__file__).parents[1]))
from tests.service.servers import Postgres

GUEST_EVENTS = 200_000
TYPES = {"impression": 50, "view": 35, "cart": 8, "purchase": 7}


def visit(port, user_id, seconds, per_second):
    """Buys the first item of each list. Returns each list's seconds, and how many still had that item."""
    worker, times, stale = Worker(None, port), [], 0
    with closing(worker.connection):
        started, item_id = time.perf_counter(), "none"
        while time.perf_counter() < started + seconds:
            worker.call("/events", json.dumps({"events": [{"user_id": user_id, "item_id": item_id}]}))
            asked = time.perf_counter()
            listed = [item["item_id"] for item in json.loads(worker.call(f"/recommend/{user_id}"))["items"]]
            times.append(time.perf_counter() - asked)
            stale, item_id = stale + (item_id in listed), listed[0]
            time.sleep(max(started + len(times) / per_second - time.perf_counter(), 0))
    return times, stale


def list_times(worker, paths, seconds):
    times, end = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        worker.call(next(paths))
        times.append(time.perf_counter() - started)
    return times


def store_guest(journal, items, pick):
    # The half of the catalogue that the guest never meets keeps their lists full.
    item_ids = pick.choices(items[::2], k=GUEST_EVENTS)
    types, start = pick.choices(list(TYPES), list(TYPES.values()), k=GUEST_EVENTS), time.time() - GUEST_EVENTS
    events = [
        {"user_id": "guest", "item_id": item_id, "event_type": name, "timestamp": start + at}
        for at, (item_id, name) in enumerate(zip(item_ids, types, strict=True))
    ]
    for at in range(0, GUEST_EVENTS, 10_000):
        journal.add_events(events[at : at + 10_000])


def guest_figures(worker, users, visitors, options):
    paths = itertools.cycle([f"/recommend/{quote(user, safe='')}" for user in users])
    first = visitors.submit(visit, worker.port, "guest", 0.01, 100)
    while not first.done():
        list_times(worker, paths, 0.1)
    times, guest_times, stale = {"rest": [], "ordinary": [], "guest": []}, [], 0
    for turn in range(options.rounds):
        times["rest"] += list_times(worker, paths, options.seconds)
        for name, user_id in (("ordinary", f"visitor-{turn}"), ("guest", "guest")):
            visiting = visitors.submit(visit, worker.port, user_id, options.seconds, options.per_second)
            times[name] += list_times(worker, paths, options.seconds)
            own_times, own_stale = visiting.result()
        guest_times, stale = guest_times + own_times, stale + own_stale
    p99 = {name: 1000 * np.quantile(values, 0.99) for name, values in times.items()}
    return {
        "p99_ms": {name: round(float(value), 2) for name, value in p99.items()},
        "guest_over_rest": round(p99["guest"] / p99["rest"], 2),
        "guest_over_ordinary": round(p99["guest"] / p99["ordinary"], 2),
        "guest_lists": len(guest_times),
        "guest_stale_lists": stale,
        "guest_median_ms": round(1000 * statistics.median(guest_times), 1),
        "guest_first_list_seconds": round(first.result()[0][0], 2),
    }


def write_figures(folder, earlier, users, items, pick):
    homes = [shutil.copytree(Settings().home, folder / name) for name in ("earlier", "present")]
    with serving(homes[0], PYTHONPATH=earlier) as old, serving(homes[1]) as new:
        rates = [[post_events(worker, 5000, users, items, pick) for worker in (old, new)] for _ in range(9)]
    return {
        "events_per_second": [round(statistics.median(column)) for column in zip(*rates, strict=True)],
        "share_of_earlier": round(statistics.median(new / old for old, new in rates), 2),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each turn of a round")
    parser.add_argument("--per-second", type=float, default=10, help="the second client's events and lists")
    options, pick = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        folder = Path(scratch)
        # A copy, because opening a database upgrades it, and the earlier divrec needs it as it is.
        with Registry(Settings(home=shutil.copytree(Settings().home, folder / "source"))) as registry:
            model = registry.load()[0]
        users, items = ([ids[row] for row in range(len(ids))] for ids in (model.users, model.items))
        pick.shuffle(users)
        with ProcessPoolExecutor(1, get_context("spawn")) as visitors:
            for name, url in (
                ("sqlite", f"sqlite:///{folder}/guest.db"),
                ("postgres", postgres.new_database()),
            ):
                with Registry(Settings(home=folder / name, database_url=url, store_url=None)) as registry:
                    registry.publish(model, Provenance())
                    store_guest(Journal(registry.database), items, pick)
                with serving(folder / name, DIVREC_DATABASE_URL=url) as worker:
                    figures = guest_figures(worker, users, visitors, options)
                print(json.dumps({"database": name, **figures}), flush=True)
        if options.earlier:
            print(json.dumps(write_figures(folder, str(options.earlier.resolve()), users, items, pick)))


if __name__ == "__main__":
    main()
