from dataclasses import replace

import numpy as np

from divrec.model.contents import Scorer
from divrec_training import indexing


def test_a_sigmoid_on_the_scores_does_not_hide_what_an_index_loses(trained, monkeypatch):
    """The `paper` and `pdgan` presets have one. It changes no list's order, so the loss is the same."""
    monkeypatch.setattr(indexing, "EXACT_UP_TO", 0)
    monkeypatch.setattr(indexing, "CHECKED_USERS", 30)
    monkeypatch.setattr(indexing, "USUAL_COUNT", 500)
    monkeypatch.setattr(indexing, "MAX_RECALL_LOSS", 1)
    monkeypatch.setattr(indexing, "kinds", lambda *_: [[indexing.IndexKind(parts=1)]])
    model = trained[0]

    def loss(sigmoid):
        for_you = replace(model.placements["for_you"], scorer=Scorer.linear({"match": 1}, sigmoid))
        scored = replace(model, placements={**model.placements, "for_you": for_you})
        return indexing.with_fast_index(scored, np.random.default_rng(0))[1]["recall_loss"]

    assert loss(sigmoid=True) == loss(sigmoid=False) > 0.01
