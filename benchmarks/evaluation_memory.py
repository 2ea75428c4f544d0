"""The peak memory of `divrec evaluate --test` on a made-up shop of 100,000 users and 100,000 items.

python benchmarks/evaluation_memory.py [flags for divrec evaluate, such as --max-users 5000]
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from divrec_training.data.synthetic import synthetic_shop, write_shop

DIVREC = Path(sys.executable).with_name("divrec")


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        shop = synthetic_shop(users=100_000, items=100_000, categories=500, rows=1_500_000)
        held = np.random.default_rng(0).random(len(shop.interactions.user_rows)) < 0.25
        for part, rows in ("train", ~held), ("test", held):
            write_shop(replace(shop, interactions=shop.interactions.where(rows)), folder / part)
        (folder / "quick.toml").write_text("[dgcn]\nepochs = 1\n")
        environment = {key: value for key, value in os.environ.items() if not key.startswith("DIVREC_")}
        environment["DIVREC_HOME"] = str(folder / "home")
        data = "--interactions", "train/interactions.csv", "--items", "train/items.csv"
        subprocess.run(
            [DIVREC, "train", *data, "--config", "quick.toml"], cwd=folder, env=environment, check=True
        )
        started = time.perf_counter()
        command = [DIVREC, "evaluate", "--test", "test/interactions.csv", *sys.argv[1:]]
        with subprocess.Popen(command, cwd=folder, env=environment) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("divrec evaluate failed")
        print(f"\nPeak memory {usage.ru_maxrss / 2**20:.2f} GiB in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
