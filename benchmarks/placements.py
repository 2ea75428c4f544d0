"""The figures of the placements in docs/quality.md and docs/performance.md, one JSON line each.

    python benchmarks/placements.py SHARED [--only accuracy cost memory] [--work DIR]

SHARED holds data/SET and tools/placements.py. `cost` uses the journey model that `accuracy` leaves in the
work folder. Needs Linux and a quiet machine.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from urllib.parse import quote

import polars as pl
from harness import serving
from speed import main, show, timed


def train(home, interactions, folder, *flags):
    items = ("--items", folder / "items.parquet") if (folder / "items.parquet").exists() else ()
    return timed(home, "train", "--force", "--interactions", interactions, *items, *flags)[:2]


def accuracy(shared, work):
    for name in ("retail", "journey", "diginetica"):
        folder = shared / "data" / name
        seconds, memory = train(work / name, folder / "train.parquet", folder)
        show(train=name, seconds=seconds, gib=memory)
        with serving(work / name) as worker:
            url = f"http://127.0.0.1:{worker.port}"
            subprocess.run([sys.executable, shared / "tools/placements.py", folder, "--url", url], check=True)


def cost(shared, work):
    """Each request's median time over that of a plain list, for the users and items of random rows."""
    rows, pick = pl.read_parquet(shared / "data/journey/train.parquet"), random.Random(0)
    users, items = rows["user_id"].unique().sort().to_list(), rows["item_id"].to_list()
    with serving(work / "journey") as worker:
        for k in (10, 300):
            times = {}
            for _ in range(1000):
                for name, request in requests(k, pick.choice(users), pick.choices(items, k=4)).items():
                    started = time.perf_counter()
                    worker.call(*request)
                    times.setdefault(name, []).append(time.perf_counter() - started)
            plain = statistics.median(times.pop("plain"))
            show(k=k, **{name: statistics.median(each) / plain for name, each in times.items()})


def requests(k, user, items):
    mine, item = f"/recommend/{quote(user, safe='')}?k={k}", quote(items[0], safe="")
    return {
        "plain": (mine,),
        "include_seen": (f"{mine}&include_seen=true",),
        "only_seen": (f"{mine}&only_seen=true",),
        "together": (f"/together/{item}?k={k}",),
        "together with a user": (f"/together/{item}?k={k}&user_id={quote(user)}",),
        "similar": (f"/similar/{item}?k={k}",),
        "basket": ("/recommend", json.dumps({"k": k, "basket": items})),
        "basket with a user": ("/recommend", json.dumps({"k": k, "basket": items, "user_id": user})),
        "next click": ("/recommend", json.dumps({"k": k, "history": items, "include_seen": True})),
    }


def memory(shared, work):
    """Retail; with one more order of 5,000 lines; and ten copies of it, each with its own users and items."""
    folder = shared / "data/retail"
    rows = pl.read_parquet(folder / "train.parquet")
    huge = rows.tail(1).drop("item_id").with_columns(order_id=pl.lit("huge"), user_id=pl.lit("wholesaler"))
    huge = huge.join(pl.DataFrame({"item_id": [f"bulk {line}" for line in range(5000)]}), how="cross")
    copies = [rows.with_columns(pl.col("order_id", "user_id", "item_id") + f"/{copy}") for copy in range(10)]
    tables = {
        "retail": rows,
        "one huge order": pl.concat([rows, huge], how="diagonal"),
        "ten times": pl.concat(copies),
    }
    (config := work / "one-epoch.toml").write_text("[dgcn]\nepochs = 1")  # more epochs take no more memory
    for name, table in tables.items():
        table.write_parquet(path := work / "rows.parquet")
        seconds, gib = train(work / f"memory {name}", path, work, "--config", config)
        show(memory=name, rows=len(table), seconds=seconds, gib=gib)


if __name__ == "__main__":
    main(__doc__, accuracy, cost, memory)
