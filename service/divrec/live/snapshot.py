"""One model and one state of the catalogue. A request takes a snapshot once, so it never mixes versions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.live.item_changes import ItemChanges
from divrec.live.overlay import Overlay
from divrec.model.arrays import Offsets
from divrec.model.artifact import Manifest
from divrec.model.contents import Model
from divrec.ranking.index import Index
from divrec.recommender import Recommender

Derived = TypeVar("Derived")


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    manifest: Manifest
    recommender: Recommender
    returned_at: Offsets
    """For each item, `read_through` when it last became available, or when this worker began to follow it."""
    last_return: int
    overlay: Overlay = field(default_factory=Overlay)
    revision: int = 0
    """The sequence number at the last catalogue change that made a difference."""
    read_through: int = 0
    """The same for any catalogue change."""
    _per_model: dict[object, Any] = field(default_factory=dict)
    _per_catalogue: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, manifest: Manifest, index: Index, items: ItemChanges) -> "Snapshot":
        recommender, returned_at = (
            Recommender(Catalogue(model), index),
            np.full(len(model.items), items.revision),
        )
        first = cls(
            manifest=manifest, recommender=recommender, returned_at=returned_at, last_return=items.revision
        )
        return first.with_items(items)

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.recommender.catalogue

    def with_items(self, items: ItemChanges) -> "Snapshot":
        """It looks only at the items that have changed since, and shares all that they leave as it was."""
        if items.revision == self.read_through:
            return self
        old, index = self.catalogue, self.recommender.index
        if not (differences := self.overlay.differences(old.model, items.since(self.read_through))):
            return replace(self, read_through=items.revision)
        overlay, catalogue = self.overlay.updated(old, differences)
        is_back = catalogue.inventory.available.copy()
        if catalogue.new_ids is old.new_ids:
            is_back &= ~old.inventory.available
        returned_at, last_return = self.returned_at, self.last_return
        if is_back.any() or catalogue.size != old.size:
            last_return = items.revision
            returned_at = np.where(is_back, last_return, np.resize(returned_at, catalogue.size))
        same_rows = catalogue.new_ids is old.new_ids and catalogue.categories is old.categories
        return replace(
            self,
            recommender=Recommender(catalogue, index),
            returned_at=returned_at,
            last_return=last_return,
            overlay=overlay,
            revision=items.revision,
            read_through=items.revision,
            _per_catalogue=self._per_catalogue if same_rows else {},
        )

    @property
    def is_cold(self) -> bool:
        """Whether nothing has been built for this catalogue yet."""
        return not self._per_catalogue

    def per_model(self, build: Callable[[Recommender], Derived]) -> Derived:
        """What `build` returns, kept until the model changes."""
        if build not in self._per_model:
            self._per_model[build] = build(self.recommender)
        derived: Derived = self._per_model[build]
        return derived

    def per_catalogue(self, build: Callable[[Catalogue], Derived]) -> Derived:
        """What `build` returns, kept until the catalogue's ids or categories change."""
        if build not in self._per_catalogue:
            self._per_catalogue[build] = build(self.catalogue)
        derived: Derived = self._per_catalogue[build]
        return derived

    def user_row(self, user_id: str, deleted_at: int) -> int | None:
        """None also for a user who was deleted after the model read its data."""
        if deleted_at > self.manifest.deletions_through:
            return None
        return self.catalogue.model.users.row(user_id)
