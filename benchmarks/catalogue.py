"""What catalogue changes cost: the cache's hit rate under a stock feed, and one title edit after a full sync.

    python benchmarks/catalogue.py [--seconds 12]

It copies the active model (DIVREC_HOME and so on) into temporary SQLite deployments, each with one worker on
one core and an empty memory cache. wrk asks for the lists of 2,500 users in turn, while five rows a second
either repeat the stock or change it. A change hides a random item, or brings back the one hidden a second
before. Needs Linux and wrk.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

from harness import serving

from divrec.catalogue.items import Catalogue
from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.registry import Registry

USERS = 2500
ROWS_PER_SECOND = 5
NEW_ITEMS = 100_000
BATCH = 10_000
EDITS = 21


@contextmanager
def deployment(model):
    with tempfile.TemporaryDirectory() as home:
        with Registry(Settings(home=Path(home), database_url=None, store_url=None)) as registry:
            registry.publish(model, Provenance())
        with serving(home, cache="memory") as worker:
            yield worker


def send(worker, rows):
    """Seconds until the worker had stored and applied them."""
    started = time.perf_counter()
    for start in range(0, len(rows), BATCH):
        worker.call("/items", json.dumps({"items": rows[start : start + BATCH]}))
    return time.perf_counter() - started


def idle_rows(items):
    for item in items:
        yield {"item_id": item, "available": True}


def real_rows(items):
    for at, item in enumerate(items):
        yield {"item_id": item, "available": False}
        if at >= ROWS_PER_SECOND // 2:
            yield {"item_id": items[at - ROWS_PER_SECOND // 2], "available": True}


def hit_rate(model, paths, rows, seconds):
    with deployment(model) as worker, ThreadPoolExecutor(1) as thread:
        load, started = thread.submit(worker.per_second, paths, seconds), time.perf_counter()
        for sent in count(1):
            time.sleep(max(started + sent / ROWS_PER_SECOND - time.perf_counter(), 0))
            if load.done():
                break
            if row := next(rows, None):
                send(worker, [row])
        worker.connection.close()  # it may have been idle for too long
        found = re.findall(r'cache_lookups_total\{result="(\w+)"\} (\S+)', worker.call("/metrics").decode())
    lookups = {result: float(number) for result, number in found}
    # The rate also rises with the machine's speed, which the count of misses hardly does.
    return {
        "hit_rate": round(lookups["hit"] / sum(lookups.values()), 3),
        "misses": round(lookups["miss"]),
        "per_second": round(load.result()),
    }


def title_edits(model, pick):
    catalogue = Catalogue(model)
    synced = [
        {"item_id": model.items[row], "available": True, "title": model.titles[row]}
        | {"categories": catalogue.category_names(row)}
        for row in range(catalogue.size)
    ]
    new = [pick.choice(synced) | {"item_id": f"new-{number}"} for number in range(NEW_ITEMS)]
    with deployment(model) as worker:
        for name, rows in ("the model's items", synced), ("new items", new):
            figures = {"synced": f"{len(rows)} of {name}", "sync_seconds": round(send(worker, rows), 1)}
            edits = [{"item_id": row["item_id"], "title": "Edited"} for row in pick.sample(rows, EDITS)]
            milliseconds = 1000 * statistics.median(send(worker, [edit]) for edit in edits)
            print(json.dumps(figures | {"title_edit_milliseconds": round(milliseconds, 1)}), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=int, default=12, help="for each run of wrk")
    parser.add_argument("-k", type=int, default=20)
    options, pick = parser.parse_args(), random.Random(0)
    with Registry(Settings()) as registry:
        model = registry.load()[0]
    users = pick.sample(range(len(model.users)), min(USERS, len(model.users)))
    paths = [f"/recommend/{quote(model.users[row], safe='')}?k={options.k}" for row in users]
    items = [model.items[row] for row in model.offered.nonzero()[0]]
    pick.shuffle(items)

    quiet = hit_rate(model, paths, iter(()), options.seconds)
    print(json.dumps({"rows": "none", **quiet}), flush=True)
    for name, rows in ("idle", idle_rows(items)), ("real", real_rows(items)):
        figures = hit_rate(model, paths, rows, options.seconds)
        kept = round(figures["hit_rate"] / quiet["hit_rate"], 2)
        print(json.dumps({"rows": name, **figures, "share_of_hit_rate": kept}), flush=True)
    title_edits(model, pick)


if __name__ == "__main__":
    main()
