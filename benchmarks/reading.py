"""How long a large CSV takes to become training arrays, beside DuckDB's bare read of the same file.

python benchmarks/reading.py [--rows 2000000 20000000] [--repeats 3] [--dates epoch|iso|local]

The file has a user, an item, a rating and a time in each row, in random order, which is the slow case.
A bare read is DuckDB alone, from the file into one Polars frame. It is timed twice: with the ids as text,
which is what keeps 007 and 7 apart, and with DuckDB's defaults, which take these ids for integers.
Each timing has its own process, and leaves out imports and compilation.
"""

import argparse
import resource
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl
from harness import alone

from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.synthetic import synthetic_shop

DATES = {"epoch": "%s", "iso": "%Y-%m-%d %H:%M:%S", "local": "%d/%m/%Y %H:%M"}


def write(path: Path, rows: int, dates: str) -> None:
    log = synthetic_shop(users=rows // 50, items=136_710, categories=3108, rows=rows).interactions
    frame = pl.DataFrame(
        {
            "user_id": log.user_rows,
            "item_id": log.item_rows,
            "rating": np.random.default_rng(0).integers(1, 6, rows),
            "timestamp": (log.times * 1000).astype(np.int64),
        }
    )
    frame = frame.cast({"timestamp": pl.Datetime("ms")}).sample(fraction=1, shuffle=True, seed=0)
    frame.write_csv(path, datetime_format=DATES[dates])
    frame.head(1000).write_csv(path.with_name("warm-up.csv"), datetime_format=DATES[dates])


def bare(path: Path, **settings) -> int:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        return len(pl.DataFrame(database.read_csv(str(path), **settings)))


def bare_with_text_ids(path: Path) -> int:
    return bare(path, dtype={"user_id": "VARCHAR", "item_id": "VARCHAR"})


def ready(path: Path) -> int:
    return len(load_dataset(DataOptions(str(path))).interactions.user_rows)


def measure(read, path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GiB."""
    read(path.with_name("warm-up.csv"))
    start = time.perf_counter()
    assert read(path) == rows
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dates", choices=DATES, default="epoch")
    arguments = parser.parse_args()
    print("      rows  divrec s  s/million  peak GiB  bare, text ids s (ratio)  bare, defaults s (ratio)")
    for rows in arguments.rows:
        with TemporaryDirectory() as folder:
            path = Path(folder, "interactions.csv")
            alone(write, path, rows, arguments.dates)
            readers = (ready, bare_with_text_ids, bare)
            runs = [[alone(measure, read, path, rows) for read in readers] for _ in range(arguments.repeats)]
        ours, *theirs = (median(seconds for seconds, _ in timings) for timings in zip(*runs, strict=True))
        peak = max(run[0][1] for run in runs)
        ratios = "".join(f"{seconds:19.2f} ({ours / seconds:4.2f})" for seconds in theirs)
        print(f"{rows:10,}{ours:10.2f}{ours / rows * 1e6:11.3f}{peak:10.2f}{ratios}")


if __name__ == "__main__":
    main()
