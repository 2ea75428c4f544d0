"""The figures of the placements in docs/quality.md and docs/performance.md, one JSON line each.

    python benchmarks/placements.py SHARED [--only accuracy memory] [--work DIR]

SHARED holds data/SET and tools/placements.py. Needs Linux.
"""

import subprocess
import sys

import polars as pl
from harness import serving, show
from speed import main, timed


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
    main(__doc__, accuracy, memory)
