"""Choosing a device, and torchrun's processes. torch and Faiss are only told that they have a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import faiss
import pytest
import torch

from divrec import cli, probe
from divrec.errors import DivrecError
from divrec.ranking import gpu
from divrec_training.distributed import check_gpus, choose_device
from tests.service.servers import environment, free_port

# What the probe's process adds to the CPU build of Faiss.
GPU_BUILD = """
import os, sys, faiss
from unittest.mock import Mock

class Index(faiss.IndexFlatIP):
    def search(self, vectors, count):
        {}
        return super().search(vectors, count)

faiss.get_num_gpus, faiss.StandardGpuResources = lambda: 1, Mock
faiss.GpuIndexFlatIP = lambda resources, width: Index(width)
"""

TRAINING = """
from divrec.threads import set_up_threads

set_up_threads()
import json, os, pathlib, torch
from divrec.errors import DivrecError
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.trainer import fit_dgcn
from divrec_training.distributed import process_count, process_group
from tests.dgcn.graphs import CPU, planted

seen = []

def look(_=None):
    seen.append([process_count(), torch.get_num_threads()])

try:
    with process_group(CPU):
        graph, holdout = planted()
        for until in holdout, 1:
            look()
            fit_dgcn(graph, DgcnConfig(epochs=1), CPU, until, look)
        raise DivrecError("the others must not be left waiting")
except DivrecError:
    pathlib.Path(os.environ["FOLDER"], os.environ["RANK"]).write_text(json.dumps(seen))
"""


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("import warnings; warnings.warn('old')", None),
        ("import warnings; warnings.warn('old'); raise OSError('no kernel\\nadvice')", "OSError: no kernel"),
        ("import os; os.kill(os.getpid(), 9)", "exit status -9"),
    ],
)
def test_a_probe_says_in_one_line_what_went_wrong(code, failure):
    assert probe.failure_of(code) == failure


def test_a_probe_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(probe, "SECONDS", 0.1)
    assert probe.failure_of("import time; time.sleep(60)") == "no answer in 0.1 s"


@pytest.mark.parametrize(
    ("step", "reason"),
    [("pass", None), ("print('no kernel image', file=sys.stderr); os.abort()", "(no kernel image)")],
)
def test_faiss_uses_a_gpu_only_if_a_search_works_on_it(step, reason, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(GPU_BUILD.format(step))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.chdir(tmp_path)
    assert gpu.problem.__wrapped__() == (reason and f"Faiss cannot search on a GPU {reason}")


def test_a_gpu_that_torch_counts_but_cannot_use_is_not_trained_on(monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto").type == "cpu"
    assert "Training on the CPU, because torch cannot run on the GPU (" in caplog.text
    with pytest.raises(
        DivrecError, match=r"^DIVREC_DEVICE is cuda, but torch cannot run on the GPU \(.*cpu$"
    ):
        choose_device("cuda")


@pytest.mark.gpu
def test_a_working_gpu_is_trained_on():
    if not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")
    assert choose_device("auto").type == "cuda"


def test_each_process_needs_its_own_gpu_unless_none_has_one():
    check_gpus([None, None])
    check_gpus(["a", "b"])
    for gpus in ["a", "a"], ["a", None]:
        with pytest.raises(DivrecError, match=r"2 processes .* they have 1; pass --nproc-per-node gpu"):
            check_gpus(gpus)


def test_the_leader_has_all_cores_and_shares_only_dgcn(tmp_path):
    variables = environment(FOLDER=tmp_path, GLOO_SOCKET_IFNAME="lo")
    variables = {name: value for name, value in variables.items() if not name.endswith("_NUM_THREADS")}
    count = [sys.executable, "-c", "import torch; print(torch.get_num_threads())"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--no-python"]
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    usual = int(subprocess.check_output(count, env=variables))

    command = [*launcher, *address, sys.executable, "-c", TRAINING]
    subprocess.run(command, env=variables, cwd=Path(__file__).parents[2], check=True, timeout=240)

    assert [path.name for path in tmp_path.iterdir()] == ["0"]
    half = min(usual, max(len(os.sched_getaffinity(0)) // 2, 1))
    assert json.loads((tmp_path / "0").read_text()) == [[1, usual], [2, half]] * 2


@pytest.mark.parametrize(
    ("platform", "given", "threads"),
    [
        ("linux", {"OMP_NUM_THREADS": "1"}, "1"),
        ("linux", {"OMP_NUM_THREADS": "4", "LOCAL_WORLD_SIZE": "2"}, "4"),
        ("linux", {"OMP_NUM_THREADS": "1", "LOCAL_WORLD_SIZE": "2"}, None),
        ("darwin", {"OMP_NUM_THREADS": "4"}, "1"),
    ],
)
def test_the_number_of_threads_that_a_command_starts_with(platform, given, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", variables := dict(given))
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(sys, "argv", ["divrec", "--help"])
    with pytest.raises(SystemExit):
        cli.main()
    assert variables.get("OMP_NUM_THREADS") == threads
    assert ("KMP_DUPLICATE_LIB_OK" in variables) == (platform == "darwin")
