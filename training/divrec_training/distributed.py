"""Where training runs: the device, and the other processes when torchrun starts several.

The first process, the leader, runs the whole training. The others sleep until it shares some work.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import numba
import torch
from torch import Tensor, distributed

from divrec.errors import DivrecError
from divrec.probe import failure_of

# The others wait this long for the leader's own stages. torch's default is 30 minutes.
LONGEST_WAIT = timedelta(days=7)

Value = TypeVar("Value")
Work = Callable[[torch.device], object]

log = logging.getLogger(__name__)


@dataclass
class _Team:
    gradients: distributed.ProcessGroup | None = None
    """For tensors on the device. The default group is on the CPU."""
    announcements: distributed.ProcessGroup | None = None
    is_working: bool = False


_team = _Team()


def choose_device(wanted: str) -> torch.device:
    """`wanted` is DIVREC_DEVICE: auto, cpu or cuda."""
    problem = "torch finds no usable GPU"
    if wanted != "cpu" and (count := torch.cuda.device_count()):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % count)
        # torch also counts the GPUs that are too old for it, and those whose driver is.
        failure = failure_of(f"import torch; a = torch.rand(8, 8, device='{device}'); (a @ a).sum().item()")
        if not failure:
            return device
        problem = f"torch cannot run on the GPU ({failure})"
        if wanted == "auto":
            log.warning("Training on the CPU, because %s", problem)
    if wanted == "cuda":
        raise DivrecError(f"DIVREC_DEVICE is cuda, but {problem}; set it to auto or cpu")
    return torch.device("cpu")


def in_threads(work: Callable[[int, int], Value], count: int) -> list[Value]:
    """`work(first, end)` for blocks that cover `range(count)`, on as many threads as torch uses.

    This pays when the work is in compiled loops, which release the interpreter's lock.
    """
    threads = torch.get_num_threads()
    edges = [count * block // (4 * threads) for block in range(4 * threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, edges, edges[1:]))


def in_background(work: Callable[[], Value]) -> Callable[[], Value]:
    """Returns a function to call once for the value. With one thread, the work is put off until then."""
    if torch.get_num_threads() == 1:
        return work
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result


@contextmanager
def half_of_threads() -> Iterator[None]:
    """For many small torch operations beside background work. Each waits for all of its threads, so one
    that has to share a core slows them several times."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // 2, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the processes that torchrun started, if it did. Only the leader enters: the others exit here."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    distributed.init_process_group("gloo")
    try:
        gpus: list[str | None] = [None] * distributed.get_world_size()
        own = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None
        distributed.all_gather_object(gpus, own)
        check_gpus(gpus)
        if own:
            torch.cuda.set_device(device)
        _team.gradients = distributed.new_group(backend="nccl" if own else "gloo")
        _team.announcements = distributed.new_group(timeout=LONGEST_WAIT)
        if process_rank():
            while work := _announced(None):
                with _working():
                    work(device)
            sys.exit()
        try:
            yield
        finally:
            if not _team.is_working:  # else they are not listening, and stop when the connection closes
                _announced(None)
    finally:
        distributed.destroy_process_group()


def check_gpus(gpus: list[str | None]) -> None:
    """Given each process's GPU, or None. NCCL needs a different one for each."""
    if any(gpus) and (count := len(set(gpus) - {None})) < len(gpus):
        raise DivrecError(
            f"each of torchrun's {len(gpus)} processes needs a usable GPU of its own, and they have {count}; "
            "pass --nproc-per-node gpu, or set DIVREC_DEVICE=cpu"
        )


@contextmanager
def with_others(work: Work) -> Iterator[None]:
    """While the leader is in this block, each other process is sent `work` and calls it with its device."""
    if not distributed.is_initialized():
        yield
        return
    _announced(work)
    with _working():
        yield


def _announced(work: Work | None) -> Work | None:
    """The leader's `work`, in every process."""
    sent = [work]
    distributed.broadcast_object_list(sent, 0, _team.announcements)
    return sent[0]


@contextmanager
def _working() -> Iterator[None]:
    """A machine's processes divide its cores while they all work."""
    threads, cores = torch.get_num_threads(), numba.config.NUMBA_DEFAULT_NUM_THREADS
    torch.set_num_threads(min(threads, max(cores // int(os.environ["LOCAL_WORLD_SIZE"]), 1)))
    _team.is_working = True
    yield
    _team.is_working = False
    torch.set_num_threads(threads)


def process_count() -> int:
    """Of those that run this code."""
    return distributed.get_world_size() if _team.is_working else 1


def process_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def gathered(value: Value) -> list[Value]:
    """The value of every process that runs this code, the leader's first."""
    values = [value] * process_count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def start_together(parameters: Iterable[Tensor]) -> None:
    """Give every process the leader's parameters, and its own random numbers to draw batches with."""
    if process_count() > 1:
        for parameter in parameters:
            distributed.broadcast(parameter.detach(), 0, _team.gradients)
        torch.manual_seed(gathered(int(torch.randint(2**31, ())))[0] + process_rank())


def average_gradients(parameters: Iterable[Tensor]) -> None:
    if (count := process_count()) > 1:
        for parameter in parameters:
            if parameter.grad is not None:
                distributed.all_reduce(parameter.grad.div_(count), group=_team.gradients)
