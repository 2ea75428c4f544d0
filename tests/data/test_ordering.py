import numpy as np

from divrec_training.data.ordering import SHORT_HISTORY, history_order


def test_short_and_long_histories_are_sorted_stably():
    random = np.random.default_rng(0)
    lengths = [0, 1, 30, SHORT_HISTORY, SHORT_HISTORY + 1, 9000]
    users = random.permutation(np.repeat(np.arange(len(lengths), dtype=np.int32), lengths))
    times = random.integers(20, size=len(users)).astype(np.float64)
    starts, order, ordered = history_order(users, times, len(lengths))
    assert np.diff(starts).tolist() == lengths
    assert order.tolist() == np.lexsort((times, users)).tolist()
    assert ordered.tolist() == times[order].tolist()
