"""Both optimisers against torch's own."""

import numpy as np
import pytest
import torch

from divrec_training.adam import Adam, RowAdam, falling

STEPS = 60


def reference(table, **options):
    parameter = table.clone().requires_grad_()
    optimiser = torch.optim.Adam([parameter], **options)

    def step(gradient, rate):
        parameter.grad, optimiser.param_groups[0]["lr"] = gradient, rate
        optimiser.step()

    return parameter.detach(), step


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.3, "amsgrad": True}], ids=str)
def test_whole_tensors_take_torchs_steps(options):
    torch.manual_seed(0)
    table, rates = torch.randn(5, 3), falling(0.1, STEPS)
    expected, step = reference(table, **options)
    adam = Adam([table.requires_grad_()], rates, **options)
    for number, rate in enumerate(rates):
        step(gradient := torch.randn(5, 3) * 0.8**number, rate)
        table.grad = gradient
        adam.step()
    torch.testing.assert_close(table.detach(), expected)


def test_a_row_takes_the_steps_that_it_missed_when_it_is_next_read():
    torch.manual_seed(0)
    table, rates = torch.randn(40, 8), falling(0.1, STEPS)
    expected, step = reference(table)
    adam = RowAdam(table.numpy(), rates)
    for rate in rates:
        rows, gradients = torch.randperm(40)[:3], torch.randn(3, 8)
        np.testing.assert_allclose(adam.read(rows.numpy()), expected[rows], atol=1e-3)
        adam.step(rows.numpy(), gradients.numpy())
        step(torch.zeros(40, 8).index_add(0, rows, gradients), rate)
    assert not np.allclose(adam.values, expected, atol=1e-3)
    adam.catch_up()
    np.testing.assert_allclose(adam.values, expected, atol=1e-3)
