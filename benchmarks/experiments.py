"""What experiments cost: a list in one, and the report of a large one.

    python benchmarks/experiments.py [lists] [report] [--users N] [--events N] [--database-url URL]

It copies the active model (DIVREC_HOME and so on) into a temporary deployment with one worker. That is on
SQLite, or on the empty PostgreSQL database that --database-url names. Needs Linux, wrk and two cores.
"""

import argparse
import http.client
import json
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from harness import serving
from sqlalchemy import text

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.experiments import Arm, Experiment, Experiments
from divrec.storage.first_lists import Group
from divrec.storage.journal import Journal
from divrec.storage.registry import Registry
from divrec.storage.tables import events

ROUNDS = 15
BATCH = 20_000
# Every fifth event is a purchase, half of them with a value. The others are clicks.
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
INSERT INTO divrec_events (sequence, user_id, item_id, time, event_type, value)
SELECT n, 'shopper-' || ((n * 7919 + n / 997) % :users), item_id, 2 + n,
    CASE WHEN n % 5 = 0 THEN 'purchase' ELSE 'click' END, CASE WHEN n % 10 = 0 THEN 0.99 + n % 97 END
FROM numbers JOIN sold ON place = n * 31 % :items
"""
READ = "SELECT user_id, item_id, time, event_type, quantity, value FROM divrec_events"
SUM = "SELECT max(user_id), max(item_id), max(time), max(event_type), sum(value) FROM divrec_events"


def cpu_seconds(worker):
    """Of all its threads."""
    tasks = Path(f"/proc/{worker.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def list_cost(worker, users, k):
    """The worker's CPU time for a list, with all that it takes to record the user. The arms' lists are
    the plain ones, so that only the experiment's own work differs."""

    def microseconds(more):
        paths, before = (
            [f"/recommend/{quote(user, safe='')}?k={k}{more}" for user in users],
            cpu_seconds(worker),
        )
        count = worker.per_second(paths, 1)
        time.sleep(0.6)  # for the last batch
        return (cpu_seconds(worker) - before) / count * 1e6

    rounds = [(microseconds(""), microseconds("&experiment=small")) for _ in range(ROUNDS)]
    return {
        "k": k,
        "plain_microseconds": round(statistics.median(plain for plain, _ in rounds)),
        "added_microseconds": round(statistics.median(within - plain for plain, within in rounds), 1),
        "ratio": round(statistics.median(within / plain for plain, within in rounds), 3),
    }


def fill(database, experiment, items, user_count, event_count):
    """The events are dated before the model, so they change no list."""
    journal = Journal(database)
    for first in range(0, user_count, BATCH):
        batch = {}
        for user_id in map("shopper-{}".format, range(first, min(first + BATCH, user_count))):
            batch.setdefault(Group(experiment.name, experiment.arm_of(user_id)), {})[user_id] = 1.0
        journal.add_first_lists(batch)
    with database.reading() as connection, connection.begin():
        connection.execute(text("CREATE TEMPORARY TABLE sold (place INTEGER PRIMARY KEY, item_id TEXT)"))
        sold = [{"place": place, "item_id": item_id} for place, item_id in enumerate(items)]
        connection.execute(text("INSERT INTO sold VALUES (:place, :item_id)"), sold)
        for index in events.indexes:
            index.drop(connection)
        sizes = {"last": event_count, "users": user_count, "items": len(items)}
        connection.execute(text(FILL), sizes)
        for index in events.indexes:
            index.create(connection)
    if not database.is_sqlite:  # as autovacuum would have
        with database.reading() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").execute(text("VACUUM ANALYZE"))


def scan_seconds(database, query):
    """Straight through the driver, which is quicker than divrec's own reads."""
    started = time.perf_counter()
    with database.reading() as connection, closing(connection.connection.cursor()) as cursor:
        cursor.execute(query)
        while cursor.fetchmany(100):
            pass
    return time.perf_counter() - started


def report_seconds(port):
    started = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("GET", "/experiments/large")
        json.load(connection.getresponse())["verdict"]
    return time.perf_counter() - started


def latencies(worker, users, until):
    """Of 200 lists a second, in milliseconds."""
    times = []
    while not until():
        started = time.perf_counter()
        worker.call(f"/recommend/{quote(users[len(times) % len(users)], safe='')}?k=10")
        times.append(1000 * (time.perf_counter() - started))
        time.sleep(0.005)
    percentiles = statistics.quantiles(times, n=100, method="inclusive")
    return {
        "median": round(percentiles[49], 2),
        "p99": round(percentiles[98], 2),
        "most": round(max(times), 1),
    }


def report_cost(worker, database, users):
    # The report has a thread of its own, which a machine would give a second core.
    for thread in Path(f"/proc/{worker.process.pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), os.sched_getaffinity(0))
    rounds = [
        (scan_seconds(database, READ), scan_seconds(database, SUM), report_seconds(worker.port))
        for _ in range(2)
    ]
    read, summed, report = map(min, zip(*rounds, strict=True))
    end = time.monotonic() + 5
    idle = latencies(worker, users, lambda: time.monotonic() > end)
    with ThreadPoolExecutor() as threads:
        busy = latencies(worker, users, threads.submit(report_seconds, worker.port).done)
    return {
        "report_seconds": round(report, 1),
        "in_scans_that_read_every_row": round(report / read, 2),
        "in_scans_that_stay_in_the_database": round(report / summed, 2),
        "list_milliseconds": idle,
        "list_milliseconds_during_a_report": busy,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["lists", "report"])
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--database-url")
    options = parser.parse_args()
    with Registry(Settings()) as registry:
        model = registry.load()[0]
    users, items = ([ids[row] for row in range(len(ids))] for ids in (model.users, model.items))
    random.Random(0).shuffle(users)
    arms = [Arm("a", 0.5, {"diversity": 0.5}), Arm("b", 0.5, {})]

    with (
        tempfile.TemporaryDirectory() as home,
        Registry(Settings(home=home, database_url=options.database_url, store_url=None)) as registry,
    ):
        database, variables = registry.database, {"DIVREC_DATABASE_URL": options.database_url or ""}
        _, large = (Experiments(database).start(Experiment(name, arms)) for name in ("small", "large"))
        if "report" in options.parts:
            fill(database, large, items, options.users, options.events)
        registry.publish(model, Provenance(events_through=Journal(database).sequence()))
        with serving(home, **variables) as worker:
            for k in (10, 300) if "lists" in options.parts else ():
                print(json.dumps(list_cost(worker, users[:20_000], k)), flush=True)
            if "report" in options.parts:
                print(json.dumps(report_cost(worker, database, users)), flush=True)


if __name__ == "__main__":
    main()
