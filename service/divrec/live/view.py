"""One model and one state of the catalogue. A request takes a view once, so it never mixes versions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from divrec.catalogue.items import Catalogue
from divrec.live.changes import ItemChanges
from divrec.model.arrays import NO_ROWS, Rows
from divrec.model.artifact import Manifest
from divrec.model.parts import Model
from divrec.ranking.index import Index
from divrec.ranking.profile import Profile
from divrec.recommender import Query, Recommender
from divrec.serving.cursor import Tags
from divrec.serving.reasons import details
from divrec.serving.rerank import rerank, score_spread
from divrec.serving.writer import Writer


class Visitor(NamedTuple):
    profile: Profile
    key: bytes
    """Equal within a view only for equal profiles."""


class View:
    def __init__(self, manifest: Manifest, revision: int, recommender: Recommender, spread: float) -> None:
        self.manifest, self.revision, self.recommender, self.spread = manifest, revision, recommender, spread
        self.catalogue = recommender.catalogue
        self.version = manifest.version.encode()
        self.key = b"%b %d " % (self.version, revision)
        self.writer, self.tags = Writer(self.catalogue), Tags(self.catalogue)

    @classmethod
    def of(cls, model: Model, manifest: Manifest, index: Index, items: ItemChanges) -> "View":
        recommender = Recommender(Catalogue(model, items.by_id), index)
        return cls(manifest, items.revision, recommender, score_spread(recommender))

    def with_items(self, items: ItemChanges, stock: Mapping[str, bool] | None = None) -> "View":
        """`stock`, if given, is all that has changed since this view, which spares a full rebuild."""
        if stock and (self.catalogue.find(list(stock)) >= 0).all():
            catalogue = self.catalogue.restocked(stock)
        else:
            catalogue = Catalogue(self.catalogue.model, items.by_id)
        return View(
            self.manifest, items.revision, Recommender(catalogue, self.recommender.index), self.spread
        )

    def user_row(self, user_id: str, deleted_at: int) -> int | None:
        """None also for a user who was deleted after the model read its data."""
        return (
            None if deleted_at > self.manifest.deletions_through else self.catalogue.model.users.row(user_id)
        )

    def visitor(self, user_row: int | None, newer: Rows = NO_ROWS) -> Visitor:
        key = b"%d " % (-1 if user_row is None else user_row)
        return Visitor(self.recommender.profile(user_row, newer), key + xxh3_128_digest(newer.data))

    def rows(self, item_ids: Sequence[str]) -> tuple[Rows, bool]:
        """The rows of the known ids, and whether a change to the catalogue could alter their meaning."""
        rows = self.catalogue.rows(item_ids)
        return rows, int(np.count_nonzero(rows < len(self.catalogue.model.items))) < len(item_ids)

    def warm(self) -> None:
        recommender = self.recommender
        recommender.warm()
        profile = recommender.profile(None, self.catalogue.model.by_popularity[:1])
        ranked = recommender.recommend(profile, Query())
        self.writer.write(ranked)
        list(details(self.catalogue, profile, ranked.rows, NO_ROWS, True))
        rerank(recommender, self.spread, profile, {self.catalogue.item_id(0): None}, Query())
