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
        _scatter(total.numpy(), rows.numpy(), weights.numpy(), gradients[0].contiguous().numpy())
        return total, None, None


@compiled
def _scatter(total: Floats, rows: NDArray[np.int64], weights: Floats, gradient: Floats) -> None:
    for bag in range(rows.shape[0]):
        source = gradient[bag]
        for at in range(rows.shape[1]):
            target, weight = total[rows[bag, at]], weights[bag, at]
            for column in range(len(source)):
                target[column] += weight * source[column]
