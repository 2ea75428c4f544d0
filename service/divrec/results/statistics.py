"""Tests that stay valid however often they are looked at. Each value is one user's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# Intervals are tightest for about this lift, as a log. They are valid for any.
USUAL_LIFT = 0.2
CAP_QUANTILE, CAP_FACTOR = 0.9, 3
# How near to the planned shares, in users, the check expects faulty ones to be.
SHARE_PRIOR_USERS = 100
_LARGEST_LOG = 20.0


class Lift(NamedTuple):
    """Relative: 0.1 is 10% more."""

    estimate: float
    low: float
    high: float


def cap_of(values: Values) -> float:
    """Of all arms together. Ordinary values stay below it, and a few huge ones cannot move it."""
    positive = values[values > 0]
    return CAP_FACTOR * float(np.quantile(positive, CAP_QUANTILE, method="lower")) if len(positive) else 0.0


def lift(control: Values, arm: Values, alpha: float) -> Lift | None:
    """None where there is no ratio. The chance that any look's interval misses the true lift is `alpha`.

    It inverts the normal-mixture sequential probability ratio test for the log of the ratio of the means.
    """
    if not len(arm) or not control.any():
        return None
    both = np.concatenate([control, arm])
    # Two made-up users in each arm, one with nothing and one with a usual value, keep small samples honest.
    made_up = [0.0, float(np.square(both).sum() / both.sum())]
    (base, base_spread), (mean, spread), (_, pooled_spread) = (
        _mean_and_spread(np.append(values, made_up)) for values in (control, arm, both)
    )
    base_count, count = len(control) + len(made_up), len(arm) + len(made_up)
    information = USUAL_LIFT**2 / (pooled_spread * (1 / base_count + 1 / count))
    bound = (1 + 1 / information) * math.log((1 + information) / alpha**2)
    width = math.sqrt(bound * (base_spread / base_count + spread / count))
    low, high = (math.expm1(min(math.log(mean / base) + end, _LARGEST_LOG)) for end in (-width, width))
    estimate = float(arm.mean() / control.mean()) - 1
    return Lift(estimate, min(low, estimate), max(high, estimate))


def fits_shares(counts: Sequence[int], shares: Sequence[float], alpha: float) -> bool:
    """False, at any look, with a chance of `alpha` if users come in these shares.

    By Ville's inequality, for the Bayes factor of a Dirichlet mixture of shares against the planned ones.
    """
    log_factor = math.lgamma(SHARE_PRIOR_USERS) - math.lgamma(SHARE_PRIOR_USERS + sum(counts))
    for count, share in zip(counts, shares, strict=True):
        prior = SHARE_PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor < -math.log(alpha)


def _mean_and_spread(values: Values) -> tuple[float, float]:
    """The spread is the variance over the squared mean."""
    mean = float(values.mean())
    return mean, float(values.var(ddof=1)) / mean**2
