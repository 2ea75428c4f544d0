"""The figures of docs/performance.md, one JSON line each.

    python benchmarks/speed.py SHARED [--only PART ...] [--work DIR]

SHARED holds data/SET/train.parquet, items.parquet and test.parquet, and tools/race.py. The later parts
use the models that `training` leaves in the work folder. Needs Linux, wrk, the bench extra and a quiet
machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path
from urllib.parse import quote

from harness import alone, listening, rate_ratio, servers_module, serving, show
from routes import plain_paths, requests_by_kind

from divrec.settings import Settings
from divrec.storage.registry import Registry

DIVREC = Path(sys.executable).with_name("divrec")
HERE = Path(__file__).parent


def at_home(home):
    others = {name: value for name, value in os.environ.items() if not name.startswith("DIVREC_")}
    return others | {"DIVREC_HOME": str(home)}


def registry_at(home):
    return Registry(Settings(home=home, database_url=None, store_url=None))


def model_at(home):
    with registry_at(home) as registry:
        return registry.load()[0]


def timed(home, *arguments):
    """Seconds, peak GiB, and what the command wrote."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([DIVREC, *arguments], env=at_home(home), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            sys.exit(output.read())
        return time.perf_counter() - started, usage.ru_maxrss / 2**20, output.read()


def ials_seconds(folder):
    """The fastest of seven fits, on all cores."""
    import numpy as np
    import polars as pl
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    pairs = (
        pl.read_parquet(folder / "train.parquet")
        .select(pl.col("user_id", "item_id").rank("dense") - 1)
        .unique()
    )
    matrix = csr_matrix((np.ones(len(pairs), np.float32), tuple(pairs.to_numpy().T)))
    times = []
    with threadpool_limits(1, "blas"):
        for _ in range(7):
            started = time.perf_counter()
            AlternatingLeastSquares(
                128, 100, 60, iterations=15, use_gpu=False, num_threads=os.cpu_count()
            ).fit(matrix, show_progress=False)
            times.append(time.perf_counter() - started)
    return min(times)


def training(shared, work):
    for name in ("ml100k", "beauty", "journey"):
        folder = shared / "data" / name
        files = "--interactions", folder / "train.parquet", "--items", folder / "items.parquet"
        seconds, memory, _ = timed(work / name, "train", "--force", *files)
        peer = alone(ials_seconds, folder)
        show(train=name, seconds=seconds, gib=memory, ials_seconds=peer, times_ials=seconds / peer)


def demo(shared, work):
    """From `divrec demo` to its first list, with no compiled code yet and then with it."""
    with tempfile.TemporaryDirectory() as folder:
        for run in ("first", "second"):
            command = ["demo", "--folder", Path(folder, run)]
            with listening(command, os.environ | {"NUMBA_CACHE_DIR": f"{folder}/compiled"}) as worker:
                show(demo=run, seconds=worker.start_seconds)


def race(shared, work):
    for name in ("journey", "beauty"):
        with serving(work / name) as worker:
            for k in ("300", "10"):
                url, folder = f"http://127.0.0.1:{worker.port}", shared / "data" / name
                subprocess.run(
                    [sys.executable, shared / "tools/race.py", folder, "--url", url, "-k", k], check=True
                )


def routes(shared, work):
    """Each kind of request's cost over a plain one's."""
    for name in ("journey", "beauty"):
        model = model_at(work / name)
        with serving(work / name) as worker:
            for k in (10, 300):
                plain, kinds = (worker, plain_paths(model, k, 500)), requests_by_kind(model, worker, k)
                costs = {
                    kind: rate_ratio(plain, (worker, paths), rounds=3 if kind == "details" else 1)
                    for kind, paths in kinds.items()
                }
                show(routes=name, k=k, **costs)


def cache(shared, work):
    """With Redis on: misses against no cache, and repeated hits against the memory cache's."""
    model, home, numbers = model_at(work / "journey"), work / "journey", count()
    with (
        servers_module().Redis() as server,
        serving(home) as off,
        serving(home, "memory") as memory,
        serving(home, server.url) as redis,
    ):
        for k in (10, 20, 300, 1000):
            paths, shares = plain_paths(model, k), []
            for _ in range(7):
                # Another query each time, and too few requests to come round to a user again.
                users = map(model.users.__getitem__, range(len(model.users)))
                users = [quote(user, safe="") for user in users]
                new = [
                    f"/recommend/{user}?k={k}&diversity=0.5{n:05}"
                    for n in islice(numbers, 8)
                    for user in users
                ]
                shares.append(rate_ratio((redis, new), (off, new), rounds=1))
            hits = rate_ratio((redis, paths[:100]), (memory, paths[:100]))
            rate = memory.per_second(paths[:100], 1)
            show(
                cache_k=k,
                misses_over_off=statistics.median(shares),
                hits_over_memory=hits,
                hits_per_second=rate,
            )


def on_both_databases(script, work):
    command = [sys.executable, HERE / script]
    subprocess.run(command, env=at_home(work / "journey"), check=True)
    with servers_module().Postgres() as server:
        subprocess.run(
            [*command, "--database-url", server.new_database()], env=at_home(work / "journey"), check=True
        )


def live(shared, work):
    on_both_databases("live.py", work)


def experiments(shared, work):
    on_both_databases("experiments.py", work)


def commands(shared, work):
    for name in ("beauty", "journey"):
        runs = {
            "--help": ["--help"],
            "models list": ["models", "list"],
            "export -k 300": ["export", "-k", "300", "--output", work / "lists.parquet"],
            "evaluate": ["evaluate"],
            "evaluate --test": ["evaluate", "--test", shared / "data" / name / "test.parquet"],
        }
        show(commands=name, **{label: timed(work / name, *arguments)[0] for label, arguments in runs.items()})


def million(shared, work):
    """Trains once; delete the home in the work folder to do so again."""
    home = work / "million"
    if not home.exists():
        subprocess.run([sys.executable, HERE / "million.py", home], check=True)
    with registry_at(home) as registry:
        model, manifest = registry.load()
    size = sum(path.stat().st_size for path in home.glob(f"models/{manifest.version}/*.npy")) / 2**20
    with serving(work / "journey") as small, serving(home) as large:
        for k in (300, 10):
            pairs = (small, plain_paths(model_at(work / "journey"), k)), (large, plain_paths(model, k))
            large.per_second(pairs[1][1], 10)  # a new worker has yet to map the model's pages
            show(million_k=k, cost_over_journey=rate_ratio(*pairs))
        show(
            index=manifest.metrics.get("index"),
            artifact_mib=size,
            ready_seconds=large.start_seconds,
            private_mib=large.private_megabytes(),
        )


def rules(shared, work):
    """Two filters, a cap and a boost over a plain list. The last case has another price in each request."""
    wide, cap_and_boost = "filter=price<=9&filter=department!=FLORAL", "max_per=brand:2&boost=2:brand=M69"
    cases = {
        "90%": f"{wide}&{cap_and_boost}",
        "20%": f"filter=price<=2.2&filter=department=GROCERY&{cap_and_boost}",
        "0.1%": f"filter=price>=40&filter=department!=DELI&{cap_and_boost}",
        "90%, never repeated": f"{wide}&filter=price>0.0{{:05}}&{cap_and_boost}",
    }
    with serving(work / "journey") as worker:
        for k in (10, 300):
            plain, costs = plain_paths(model_at(work / "journey"), k), {}
            for case, options in cases.items():
                paths = [f"{path}&{quote(options.format(at), '=&')}" for at, path in enumerate(plain)]
                worker.call(paths[0])
                costs[case] = rate_ratio((worker, plain), (worker, paths), rounds=3)
            show(rules="journey", k=k, **costs)


def reading(shared, work):
    subprocess.run([sys.executable, HERE / "reading.py"], check=True)


def main(description, *functions):
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--work", type=Path, help="keep models and data here between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (work := options.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.only:
            parts[name](options.shared, work)


if __name__ == "__main__":
    main(__doc__, training, demo, race, routes, rules, cache, live, experiments, commands, reading, million)
