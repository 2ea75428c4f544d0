import numpy as np
import torch
from torch.nn import functional

from divrec_training.scoring.network import (
    DRAWN_NEGATIVES,
    HIDDEN,
    KEPT_NEGATIVES,
    Examples,
    Schedule,
    Weights,
    add_slopes,
    fit_scorer,
)


def examples_for(hits, random):
    negatives = random.standard_normal((20, KEPT_NEGATIVES, hits.shape[1]), np.float32)
    corrections = random.standard_normal(negatives.shape[:2], np.float32)
    return Examples(hits, random.integers(20, size=len(hits)), np.ones(len(hits)), negatives, corrections)


def test_the_slopes_are_autograds():
    random = np.random.default_rng(0)
    examples = examples_for(random.standard_normal((30, 5), np.float32), random)
    weights, slopes = Weights.zeros(5), Weights.zeros(5)
    weights.flat[:] = 0.3 * random.standard_normal(len(weights.flat))
    standard, batch = random.random((2, 5), np.float32), random.integers(30, size=12)
    draws = random.integers(KEPT_NEGATIVES, size=(12, DRAWN_NEGATIVES), dtype=np.uint8)

    add_slopes(slopes, weights, examples, standard, batch, draws)

    drawn = examples.cases[batch, None], draws
    inputs = np.hstack([examples.hits[batch, None], examples.negatives[drawn]])
    first, output = (torch.tensor(part, requires_grad=True) for part in (weights.first, weights.output))
    units = torch.tensor((inputs - standard[0]) * standard[1]) @ first[:-1] + first[-1]
    scores = units[..., HIDDEN] + units[..., :HIDDEN].relu() @ output
    rivals = (scores[:, 1:] - torch.tensor(examples.corrections[drawn])).logsumexp(1)
    functional.softplus(rivals - scores[:, 0]).mean().backward()
    np.testing.assert_allclose(slopes.first, first.grad, atol=1e-5)
    np.testing.assert_allclose(slopes.output, output.grad, atol=1e-5)


def test_a_scorer_learns_a_peak_in_an_input_of_any_scale():
    random = np.random.default_rng(0)
    examples = examples_for(random.standard_normal((300, 2), np.float32), random)
    examples.hits[:, 0] *= 0.1
    for values in examples.hits, examples.negatives:
        values[..., 0] = 500 + 100 * values[..., 0]

    scorer = fit_scorer(examples, ("peaked", "noise"), Schedule(20, 150, 0.5), random)

    inputs = np.float32([[400, 500, 600], [0, 0, 0]])
    linear, hidden, bias, output = scorer.network
    below, at, above = linear @ inputs + output @ np.maximum(hidden @ inputs + bias[:, None], 0)
    assert 3 < at - max(below, above) < 50
