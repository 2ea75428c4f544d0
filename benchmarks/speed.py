"""The figures of docs/performance.md, one JSON line each.

    python benchmarks/speed.py SHARED [--only PART ...] [--work DIR]

SHARED holds data/SET/train.parquet, items.parquet and test.parquet, and tools/race.py. The later parts
use the models that `training` leaves in the work folder. Needs Linux, wrk, the bench extra and a quiet
machine.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from harness import alone, serving

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.registry import Registry

DIVREC = Path(sys.executable).with_name("divrec")
HERE = Path(__file__).parent
TAOBAO = {"users": 82_633, "items": 136_710, "categories": 3108, "rows": 4_230_631}


def show(**figures):
    print(
        json.dumps({name: round(v, 2) if isinstance(v, float) else v for name, v in figures.items()}),
        flush=True,
    )


def at_home(home):
    others = {name: value for name, value in os.environ.items() if not name.startswith("DIVREC_")}
    return others | {"DIVREC_HOME": str(home)}


def registry_at(home):
    return Registry(Settings(home=home, database_url=None, store_url=None))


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
    for name in ("beauty", "tafeng", "journey"):
        folder = shared / "data" / name
        files = "--interactions", folder / "train.parquet", "--items", folder / "items.parquet"
        seconds, memory, _ = timed(work / name, "train", "--force", *files)
        peer = alone(ials_seconds, folder)
        show(train=name, seconds=seconds, gib=memory, ials_seconds=peer, times_ials=seconds / peer)


def race(shared, work):
    for name in ("journey", "beauty"):
        with serving(work / name) as worker:
            for k in ("300", "10"):
                url, folder = f"http://127.0.0.1:{worker.port}", shared / "data" / name
                subprocess.run(
                    [sys.executable, shared / "tools/race.py", folder, "--url", url, "-k", k], check=True
                )


def routes(shared, work):
    for name in ("journey", "beauty"):
        subprocess.run([sys.executable, HERE / "live.py", "--routes"], env=at_home(work / name), check=True)
    with registry_at(work / "journey") as registry:
        model = registry.load()[0]
    with serving(work / "journey") as plain, serving(work / "journey", "memory") as cached:
        for k in (10, 300, 1000):
            rates = (
                plain.per_second(list_paths(model, k), 3),
                cached.per_second(list_paths(model, k)[:100], 3),
            )
            show(k=k, plain_per_second=rates[0], cache_hits_per_second=rates[1])


def live(shared, work):
    subprocess.run([sys.executable, HERE / "live.py"], env=at_home(work / "journey"), check=True)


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


def list_paths(model, k):
    rows = random.Random(0).choices(range(len(model.users)), k=20_000)
    return [f"/recommend/{quote(model.users[row], safe='')}?k={k}" for row in rows]


def million(shared, work):
    from million import million_model

    with registry_at(work / "journey") as registry:
        journey = registry.load()[0]
    model, index = million_model(journey)
    with registry_at(work / "million") as registry:
        version = registry.publish(model, Provenance(), force=True).manifest.version
    size = sum(path.stat().st_size for path in (work / "million").glob(f"**/{version}/*.npy")) / 2**20
    with serving(work / "journey") as small, serving(work / "million") as large:
        for k in (300, 10):
            pairs = (small, list_paths(journey, k)), (large, list_paths(model, k))
            rounds = [[worker.per_second(paths, 3) for worker, paths in pairs] for _ in range(3)]
            show(million_k=k, cost_over_journey=sorted(first / second for first, second in rounds)[1])
        show(
            index=index,
            artifact_mib=size,
            ready_seconds=large.start_seconds,
            private_mib=large.private_megabytes(),
            private_share_beyond_small_worker=(large.private_megabytes() - small.private_megabytes()) / size,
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
    for name in ("journey", "million"):
        with registry_at(work / name) as registry:
            model = registry.load()[0]
        with serving(work / name) as worker:
            for k in (10, 300):
                plain, costs = list_paths(model, k), {}
                for case, options in cases.items():
                    paths = [f"{path}&{quote(options.format(at), '=&')}" for at, path in enumerate(plain)]
                    worker.call(paths[0])
                    rounds = [worker.per_second(plain, 2) / worker.per_second(paths, 2) for _ in range(3)]
                    costs[case] = sorted(rounds)[1]
                show(rules=name, k=k, **costs)


def one_epoch(folder):
    """Seconds for an epoch of DGCN, and peak GiB from the files to its end."""
    import torch

    from divrec_training.data.load import load_dataset
    from divrec_training.data.options import DataOptions
    from divrec_training.data.split import histories_of
    from divrec_training.dgcn.config import DgcnConfig
    from divrec_training.dgcn.trainer import fit_dgcn

    data = load_dataset(DataOptions(str(folder / "interactions.csv"), str(folder / "items.csv")))
    graph = histories_of(data.interactions, len(data.user_ids)).graph(data.item_categories)
    started = time.perf_counter()
    fit_dgcn(graph, DgcnConfig(), torch.device("cpu"), 1)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def write_taobao(folder, times):
    from divrec_training.data.synthetic import synthetic_shop, write_shop

    folder.mkdir(exist_ok=True)
    write_shop(synthetic_shop(**TAOBAO | {name: TAOBAO[name] * times for name in ("users", "rows")}), folder)


def scale(shared, work):
    """A whole training at Taobao's shape; then an epoch of it, and of ten times its users and rows."""
    folders = {times: work / f"taobao-{times}" for times in (1, 10)}
    for times, folder in folders.items():
        alone(write_taobao, folder, times)
    files = "--interactions", folders[1] / "interactions.csv", "--items", folders[1] / "items.csv"
    seconds, memory, _ = timed(folders[1], "train", "--force", *files)
    show(train="taobao shape", seconds=seconds, gib=memory)
    for times, folder in folders.items():
        seconds, memory = alone(one_epoch, folder)
        show(taobao_times=times, epoch_seconds=seconds, gib=memory)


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
    main(__doc__, training, race, routes, live, commands, million, rules, scale, reading)
