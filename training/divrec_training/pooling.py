"""Weighted sums of embedding rows: the inner loop of every graph convolution."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from divrec.compiled import compiled
from divrec.model.arrays import Floats


def pool(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """`(weights[..., None] * table[rows]).sum(1)`, with a gradient for `table` only."""
    if table.is_cuda:
        return _sum_rows(table, rows, weights)
    pooled: Tensor = _Pool.apply(table, rows.contiguous(), weights.contiguous())  # type: ignore[no-untyped-call]
    return pooled


def _sum_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return functional.embedding_bag(rows, table, per_sample_weights=weights, mode="sum")


class _Pool(torch.autograd.Function):
    """torch's own CPU backward pass sorts the rows first, which takes most of a training step."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights)
        ctx.shape = table.shape
        return _sum_rows(table.detach(), rows, weights)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        rows, weights = ctx.saved_tensors
        total = torch.zeros(ctx.shape)
        add_scattered(total.numpy(), rows.numpy(), weights.numpy(), gradients[0].contiguous().numpy())
        return total, None, None


@compiled
def add_gathered(sums: Floats, rows: NDArray[np.int64], weights: Floats, table: Floats) -> None:
    """`sums[bag] += weights[bag, at] * table[rows[bag, at]]`"""
    for bag in range(rows.shape[0]):
        for at in range(rows.shape[1]):
            row, weight = np.uint64(rows[bag, at]), weights[bag, at]
            if weight:
                for column in range(table.shape[1]):
                    sums[bag, column] += weight * table[row, column]


@compiled
def add_scattered(table: Floats, rows: NDArray[np.int64], weights: Floats, values: Floats) -> None:
    """`table[rows[bag, at]] += weights[bag, at] * values[bag]`"""
    for bag in range(rows.shape[0]):
        for at in range(rows.shape[1]):
            row, weight = np.uint64(rows[bag, at]), weights[bag, at]
            if weight:
                for column in range(table.shape[1]):
                    table[row, column] += weight * values[bag, column]
