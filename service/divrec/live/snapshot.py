"""One model and one state of the catalogue. A request takes a snapshot once, so it never mixes versions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.live.item_changes import ItemChanges
from divrec.model.artifact import Manifest
from divrec.model.contents import Model
from divrec.ranking.index import Index
from divrec.recommender import Recommender

Derived = TypeVar("Derived")


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    manifest: Manifest
    revision: int
    """The sequence number of the latest catalogue change that it has."""
    recommender: Recommender
    _per_model: dict[object, Any] = field(default_factory=dict)
    _per_catalogue: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, manifest: Manifest, index: Index, items: ItemChanges) -> "Snapshot":
        recommender = Recommender(Catalogue(model, items.by_id), index)
        return cls(manifest=manifest, revision=items.revision, recommender=recommender)

    @property
    def catalogue(self) -> Catalogue:
        return self.recommender.catalogue

    def with_items(self, items: ItemChanges) -> "Snapshot":
        recommender = Recommender(Catalogue(self.catalogue.model, items.by_id), self.recommender.index)
        return replace(self, revision=items.revision, recommender=recommender, _per_catalogue={})

    def with_stock(self, changes: Mapping[str, ItemChange], revision: int) -> "Snapshot":
        """Far cheaper than `with_items`, when only the availability of known items has changed."""
        recommender = Recommender(self.catalogue.changed(changes), self.recommender.index)
        return replace(self, revision=revision, recommender=recommender)

    def per_model(self, build: Callable[[Recommender], Derived]) -> Derived:
        """What `build` returns, kept until the model changes."""
        if build not in self._per_model:
            self._per_model[build] = build(self.recommender)
        derived: Derived = self._per_model[build]
        return derived

    def per_catalogue(self, build: Callable[[Catalogue], Derived]) -> Derived:
        """What `build` returns, kept until the catalogue changes in more than its stock."""
        if build not in self._per_catalogue:
            self._per_catalogue[build] = build(self.catalogue)
        derived: Derived = self._per_catalogue[build]
        return derived

    def user_row(self, user_id: str, deleted_at: int) -> int | None:
        """None also for a user who was deleted after the model read its data."""
        if deleted_at > self.manifest.deletions_through:
            return None
        return self.catalogue.model.users.row(user_id)
