"""Where training runs: the device, and the other processes when torchrun starts several."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, distributed

from divrec.errors import DivrecError

Value = TypeVar("Value")


def choose_device(wanted: str) -> torch.device:
    """`wanted` is DIVREC_DEVICE: auto, cpu or cuda."""
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if wanted == "cuda":
        raise DivrecError("DIVREC_DEVICE is cuda, but torch finds no usable GPU; set it to auto or cpu")
    return torch.device("cpu")


def in_threads(work: Callable[[int, int], Value], count: int) -> list[Value]:
    """`work(first, end)` for blocks that cover `range(count)`, on as many threads as torch uses.

    This pays when the work is in compiled loops, which release the interpreter's lock.
    """
    threads = torch.get_num_threads()
    edges = [count * block // (4 * threads) for block in range(4 * threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, edges, edges[1:]))


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the processes that torchrun started, if it did."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def process_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def gathered(value: Value) -> list[Value]:
    """Every process's value, the leader's first."""
    values = [value] * process_count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def start_together(parameters: Iterable[Tensor]) -> None:
    """Give every process the leader's parameters, and its own random numbers to draw batches with."""
    if process_count() > 1:
        for parameter in parameters:
            distributed.broadcast(parameter.detach(), 0)
        torch.manual_seed(int(torch.randint(2**31, ())) + process_rank())


def average_gradients(parameters: Iterable[Tensor]) -> None:
    if (count := process_count()) > 1:
        for parameter in parameters:
            if parameter.grad is not None:
                distributed.all_reduce(parameter.grad.div_(count))
