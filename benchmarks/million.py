"""Generates a shop of a million items, trains on it, and prints each stage's time and memory as JSON lines.

    python benchmarks/million.py HOME [--data DIR] [--items N]

The model is published in HOME. There are 12 rows for each item and a customer for every two. Needs Linux.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import alone, show

from divrec_training.data.synthetic import FIRST_DAY, MATERIALS, YEAR, synthetic_shop

ROWS_PER_ITEM, ITEMS_PER_CUSTOMER, ITEMS_PER_CATEGORY = 12, 2, 333
INTERESTS, ORDERS_PER_INTEREST = 3, 4
CATEGORIES_PER_BRAND, CATEGORIES_PER_DEPARTMENT, ITEMS_PER_RANGE = 10, 125, 20
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def write_large_shop(folder, size):
    """The demo's shop with a longer tail, attributes and orders. Each customer is several of its users."""
    random, customers = np.random.default_rng(1), size // ITEMS_PER_CUSTOMER
    shop = synthetic_shop(
        users=INTERESTS * customers,
        items=size,
        categories=size // ITEMS_PER_CATEGORY,
        rows=ROWS_PER_ITEM * size,
        skew=1.5,
    )
    categories, rows = shop.item_categories, shop.interactions
    category = categories.values[categories.starts[:-1]]
    material = np.array([MATERIALS.index(title.split()[0]) for title in shop.titles])
    items = pl.DataFrame(
        {
            "item_id": shop.item_ids,
            "title": shop.titles,
            "categories": [
                "|".join(shop.category_names[row] for row in categories.at(item)) for item in range(size)
            ],
            "brand": made_up_names(category // CATEGORIES_PER_BRAND * len(MATERIALS) + material, 2),
            "department": made_up_names(category // CATEGORIES_PER_DEPARTMENT, 4),
            "price": random.lognormal(2 + category % 7 / 4 + material / 10, 0.4).round(2),
        }
    )
    ranges = made_up_names(np.arange(size) // ITEMS_PER_RANGE, 3)
    items = items.with_columns(title=pl.concat_str("brand", ranges, "title", separator=" "))

    orders = ORDERS_PER_INTEREST * rows.user_rows + random.integers(
        ORDERS_PER_INTEREST, size=len(rows.events)
    )
    times = FIRST_DAY + random.integers(YEAR, size=orders.max() + 1)
    log = pl.DataFrame(
        {
            "user_id": rows.user_rows // INTERESTS + 1,
            "item_id": items["item_id"].gather(rows.item_rows),
            "timestamp": times[orders],
            "order_id": orders + 1,
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    items.write_parquet(folder / "items.parquet")
    log.sort("timestamp", "order_id").write_parquet(folder / "train.parquet")
    sales = np.bincount(rows.item_rows, minlength=size)
    return {
        "items": size,
        "customers": customers,
        "rows": len(log),
        "share_of_items_sold": float(np.mean(sales > 0)),
        "sales_share_of_top_tenth": float(np.sort(sales)[-size // 10 :].sum() / len(log)),
    }


def made_up_names(numbers, syllables):
    """The number's digits as syllables, at least this many."""
    base, (distinct, places) = len(SYLLABLES), np.unique(numbers, return_inverse=True)
    while base**syllables <= distinct[-1]:
        syllables += 1
    names = ["".join(SYLLABLES[n // base**at % base] for at in range(syllables)) for n in distinct.tolist()]
    return pl.Series(names).str.to_titlecase().gather(places)


def train(home, folder):
    """Yields each stage's figures as it ends, and then those of the whole run."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DIVREC_")}
    command = [Path(sys.executable).with_name("divrec"), "train", "--force"]
    command += ["--interactions", folder / "train.parquet", "--items", folder / "items.parquet"]
    started = ended = time.perf_counter()
    peaks = []
    with subprocess.Popen(
        command,
        env=variables | {"DIVREC_HOME": str(home)},
        stdout=sys.stderr,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        files, busy = Path(f"/proc/{process.pid}"), 0.0
        for line in process.stderr:
            if stage := re.fullmatch(r"(.+): [\d.]+ s\n", line):
                ticks = (files / "stat").read_text().split()[13:15]
                before, busy = busy, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
                peaks.append(int(re.search(r"VmHWM:\s*(\d+)", (files / "status").read_text())[1]) / 2**20)
                (files / "clear_refs").write_text("5")  # starts the peak afresh
                seconds, ended = time.perf_counter() - ended, time.perf_counter()
                yield {"stage": stage[1], "seconds": seconds, "cpu_seconds": busy - before, "gib": peaks[-1]}
            else:
                sys.stderr.write(line)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("divrec train failed")
    seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    yield {"stage": "all", "seconds": seconds, "cpu_seconds": busy, "gib": max(peaks)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--data", type=Path, help="Keep the shop's files here.")
    parser.add_argument("--items", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.data or Path(temporary)
        show(**alone(write_large_shop, folder, options.items))
        for figures in train(options.home, folder):
            show(**figures)
