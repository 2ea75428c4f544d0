"""How long a large CSV takes to become training arrays.

python benchmarks/reading.py [--rows 2000000 20000000] [--repeats 3] [--dates epoch|iso|local]

The file has a user, an item, a rating and a time in each row, in random order, which is the slow case.
Each timing has its own process, and leaves out imports and compilation.
"""

import argparse
import resource
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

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


def ready(path: Path) -> int:
    return len(load_dataset(DataOptions(str(path))).interactions.user_rows)


def measure(path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GiB."""
    ready(path.with_name("warm-up.csv"))
    start = time.perf_counter()
    assert ready(path) == rows
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dates", choices=DATES, default="epoch")
    arguments = parser.parse_args()
    print("      rows   seconds  s/million  peak GiB")
    for rows in arguments.rows:
        with TemporaryDirectory() as folder:
            path = Path(folder, "interactions.csv")
            alone(write, path, rows, arguments.dates)
            runs = [alone(measure, path, rows) for _ in range(arguments.repeats)]
        seconds, peak = median(run[0] for run in runs), max(run[1] for run in runs)
        print(f"{rows:10,}{seconds:10.2f}{seconds / rows * 1e6:11.3f}{peak:10.2f}")


if __name__ == "__main__":
    main()
