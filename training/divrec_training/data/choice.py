"""Which candidate column gets each role, going by what the columns hold."""

import re
from collections.abc import Mapping

import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.columns import DESCRIPTIONS, REQUIRED, ROW_FOR_EACH, SEVERAL, Source, Table
from divrec_training.data.contents import Sample, fits, is_clock, texts
from divrec_training.data.names import GIVEN, WEAK, Name, spelling
from divrec_training.data.variant_names import add_variant_names

# A mostly empty column loses these roles to a fuller one. An export may give a value only on the first row
# of an order or a product, so some are counted in those units.
UNITS = {
    "order": (),
    "user": ("order",),
    "item": (),
    "time": ("order",),
    "category": ("group", "item"),
    "title": ("group", "item"),
}
# For these roles a tie needs the user's word. For the others, the first column will do.
UNAMBIGUOUS = ("user", "item", "time", "rating", "event")
# Every candidate is used for these.
ALL_USED = ("status", "stock", "attribute", "key")
MANY_REPEATS = 10
# In a time other than midnight, or an epoch number.
TIME_OF_DAY = r"[ T]\d?[1-9]\d?:|:\d?[1-9]|^\d{9}"
UNSHARED = "has few of the other source's ids"
Rivals = dict[str, Name]


def choose_columns(sources: Mapping[str, Source], stored_item_ids: pl.Series) -> dict[str, Table]:
    """A table for each of "interactions" and "items". One error names all the flags that are needed."""
    choices = settle_roles(sources, stored_item_ids)
    if failed := [choice for choice in choices.values() if choice.problems]:
        raise DivrecError(". ".join(f"{each.source.name}: {'; '.join(each.problems)}" for each in failed))
    return {kind: choice.table() for kind, choice in choices.items()}


def settle_roles(sources: Mapping[str, Source], stored_item_ids: pl.Series) -> dict[str, "Choice"]:
    choices = {kind: Choice(source) for kind, source in sources.items()}
    log, items = choices.get("interactions"), choices.get("items")
    if log:
        log.settle("order", log.rivals("order"))
        log.settle("user", log.rivals("user"))
    if log and items:
        _choose_shared_id(log, items)
    elif items:
        _choose_listed_id(items, "", stored_item_ids)
    found = {role for source in sources.values() for role in DESCRIPTIONS if source.candidates[role]}
    for choice in choices.values():
        choice.finish(elsewhere={*DESCRIPTIONS} if choice is log and items else found)
    return choices


class Choice:
    """The roles of one source's columns, as they are settled."""

    def __init__(self, source: Source) -> None:
        self.source, self.sample = source, Sample(source)
        self.chosen: dict[str, list[str]] = {}
        self.problems: list[str] = []
        self._given = {
            label
            for role, found in source.candidates.items()
            for label, name in found.items()
            if name.rank == GIVEN and role != "attribute"
        }

    def rivals(self, role: str) -> Rivals:
        found = self.source.candidates[role]
        if role == "key" or _are_given(found):
            return found
        taken = self._given.union(*(labels for other, labels in self.chosen.items() if other != "key"))
        if role == "title":  # an item's name may be its id or its group's as well
            ids = [*self.chosen.get("item", ()), *self.source.candidates["group"]]
            taken -= {label for label in ids if spelling(label).endswith(("name", "title"))}
        return {
            label: name
            for label, name in found.items()
            if label not in taken and fits(role, label, name, self.sample, self.chosen)
        }

    def settle(self, role: str, rivals: Rivals) -> None:
        if len(rivals) > 1 and role not in ALL_USED and not _are_given(rivals):
            rivals = self._full(role, self._varied(rivals) if role in REQUIRED else rivals)
            if role == "user" and len(rivals) > 1:
                order = self.chosen["order"][0] if "order" in self.chosen else None
                repeats = {label for label in rivals if self.sample.spans(label, order)}
                rivals = self.narrowed(
                    role, rivals, repeats, f"is new in every {'order' if order else 'row'}"
                )
            if role == "item" and len(rivals) > 1 and self.source.layout.kind == "interactions":
                rivals = self.narrowed(role, rivals, self._repeating(rivals), "is new in every row")
        if not rivals:
            return
        best = min(rivals.values())
        first, *tied = [
            label
            for label, name in rivals.items()
            if name == best or (name.rank == best.rank and name.stem != best.stem)
        ]
        self.chosen[role] = [first, *tied] if role in SEVERAL else [first]
        tied = [label for label in tied if not self.source.frame[label].equals(self.source.frame[first])]
        if tied and role not in SEVERAL and (role in UNAMBIGUOUS or best.rank == GIVEN):
            places = [f"{label!r} (column {self.source.header.index(label) + 1})" for label in [first, *tied]]
            flag = self.source.layout.flag(role)
            self.problems.append(f"the {role} column could be {' or '.join(places)}; choose with {flag}")

    def _varied(self, rivals: Rivals) -> Rivals:
        """The id of a tenant or an app is in every row and repeats, but has far too few values."""
        least = min(self.sample[min(rivals, key=rivals.__getitem__)].n_unique() / 10, 10)
        return {label: name for label, name in rivals.items() if self.sample[label].n_unique() >= least}

    def _repeating(self, rivals: Rivals) -> set[str]:
        """An order's line may be called an item too. In a few rows, an item may occur once by chance."""
        ids = {label: self.sample[label].drop_nulls() for label in rivals}
        if not any(len(cells) - cells.n_unique() >= MANY_REPEATS for cells in ids.values()):
            return set(rivals)
        return {label for label, cells in ids.items() if cells.n_unique() < len(cells)}

    def _full(self, role: str, rivals: Rivals) -> Rivals:
        units = [self.chosen[unit][0] for unit in UNITS.get(role, ()) if unit in self.chosen]
        filled = {label: self.sample.filled(label, units, as_ids=role in REQUIRED) for label in rivals}
        least = max(filled.values()) / 2 if role in UNITS else 0
        full = {label for label in rivals if filled[label] >= least}
        if role not in REQUIRED:
            rivals = {label: name for label, name in rivals.items() if filled[label] or label in full}
        kept = self.narrowed(role, rivals, full, "is mostly empty")
        first, fullest = min(kept, key=kept.__getitem__), max(kept, key=filled.__getitem__)
        if role in REQUIRED and filled[first] < 0.9 * filled[fullest]:
            flag = self.source.layout.flag(role)
            self.source.notes.append(f"{self.source.name}: {fullest!r} is fuller than {first!r} ({flag})")
        return kept

    def narrowed(self, role: str, rivals: Rivals, good: set[str], fault: str) -> Rivals:
        """The good ones, if there are any. A note says when the best name is not among them."""
        kept = {label: name for label, name in rivals.items() if label in good} or rivals
        if kept and (first := min(rivals, key=rivals.__getitem__)) not in kept:
            flag = self.source.layout.flag(role)
            self.source.notes.append(
                f"{self.source.name}: {first!r} {fault}, so it is not the {role} ({flag})"
            )
        return kept

    def finish(self, elsewhere: set[str]) -> None:
        """Settle the other roles. A name given for one in `elsewhere` may be the other source's."""
        source, layout = self.source, self.source.layout
        for role in source.candidates:
            if role not in self.chosen:
                self.settle(role, self.rivals(role))
        needed = {*REQUIRED, *source.lacking()} - {*self.chosen, *elsewhere}
        lacking = [(role, layout.given[role], layout.flag(role)) for role in layout.usual if role in needed]
        self.problems += [
            f"no column {given!r} ({flag})" if given else f"found no {role} column; name it with {flag}"
            for role, given, flag in lacking
        ]
        if "item" in needed and source.has_header and layout.kind == "interactions":
            self.problems.append(f"if no column holds one item, {ROW_FOR_EACH}")
        if lacking:
            self.problems.append(source.listing())
        elif sibling := self._next_item_column():
            self.problems.append(
                f"{self.chosen['item'][0]!r} and {sibling!r} may hold several items in a row;"
                f" {ROW_FOR_EACH}, or name the only one with {layout.flag('item')}"
            )
        elif self.chosen["item"] == self.chosen.get("user"):
            self.problems.append("--user-column and --item-column are the same column")

    def _next_item_column(self) -> str | None:
        """A column that differs from the chosen item's only by a number."""
        (label,), found = self.chosen["item"], self.source.candidates["item"]
        if label not in found or not found[label].is_weak or self.source.layout.kind != "interactions":
            return None
        shape = re.sub(r"\d+", "", label)
        return next((other for other in found if other != label and re.sub(r"\d+", "", other) == shape), None)

    def table(self) -> Table:
        source = self.source
        columns = {role: self.chosen[role] for role in source.candidates if role in self.chosen}
        if "time" in columns and not self.sample[columns["time"][0]].str.contains(TIME_OF_DAY).any():
            usual = [label for label, name in source.candidates["time"].items() if not name.is_weak]
            if clocks := [label for label in usual if is_clock(self.sample[label])]:
                columns["clock"] = clocks[:1]
        cells = {
            f"{role} {label}" if role in SEVERAL else role: source.frame[label]
            for role, labels in columns.items()
            for label in labels
        }
        return Table(source.name, pl.DataFrame(cells), columns, source.header, source.notes)


def _are_given(rivals: Rivals) -> bool:
    return any(name.rank == GIVEN for name in rivals.values())


def _choose_shared_id(log: Choice, items: Choice) -> None:
    """The item's id is the one that both sources have."""
    if not (rivals := log.rivals("item")):
        return
    if any(spelling(label).endswith(("name", "title")) for label in rivals):
        add_variant_names(items.source)
    if len(rivals) > 1:
        counts = {
            label: max(_matches(items, label, log.sample[label])[1].values(), default=0) for label in rivals
        }
        # A worse name needs twice the matches. Between equal names, a clear lead decides.
        good = {
            label
            for label, name in rivals.items()
            if all(
                counts[label] >= (0.9 if rivals[other].rank == name.rank else 0.5) * counts[other]
                for other in rivals
            )
        }
        rivals = log.narrowed("item", rivals, good, UNSHARED)
    log.settle("item", rivals)
    _choose_listed_id(items, log.chosen["item"][0], log.sample[log.chosen["item"][0]])


def _choose_listed_id(items: Choice, name: str, logged: pl.Series) -> None:
    """`logged` are item ids from the interactions' column `name`."""
    rivals, counts = _matches(items, name, logged)
    most = max(counts.values(), default=0)
    # Row numbers may match numeric ids by chance, so the same name is hard to beat.
    good = {label for label in rivals if counts[label] >= (0.1 if rivals[label].rank < 0 else 0.9) * most}
    items.settle("item", items.narrowed("item", rivals, good, UNSHARED))


def _matches(items: Choice, name: str, logged: pl.Series) -> tuple[Rivals, dict[str, int]]:
    """The columns that could be the catalogue's id, and how many of the logged ids each has."""
    frame, rivals = items.source.frame, items.rivals("item")

    def count(label: str) -> int:
        return int(logged.is_in(texts(frame[label]).drop_nulls().implode()).sum())

    is_free = not items.source.layout.given["item"] and items.source.has_header
    if is_free:
        rivals |= {
            label: Name(-1, label, 0) for label in frame.columns if spelling(label) == spelling(name) != ""
        }
    counts = {label: count(label) for label in rivals}
    if is_free and 2 * max(counts.values(), default=0) <= logged.count():
        # The ids may be under any name. Small numbers would match by chance.
        for label in frame.columns:
            ids = items.sample[label].drop_nulls()
            could_be = ids.n_unique() >= 0.9 * len(ids) and not ids.str.contains(r"^\d{1,5}$").all()
            if could_be and label not in rivals and 2 * count(label) > logged.count():
                rivals[label], counts[label] = Name(2 * WEAK, label, 0), count(label)
    return rivals, counts
