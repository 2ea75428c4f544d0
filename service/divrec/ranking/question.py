"""What a list is asked for, and what it may be made of."""

from collections.abc import Sequence
from typing import NamedTuple

from divrec.model.arrays import NO_ROWS, Flags, Floats, Ragged, Rows
from divrec.ranking.profile import Profile
from divrec.ranking.rules import NO_RULES, Rules


class Query(NamedTuple):
    """A list's options."""

    k: int = 20
    diversity: float = 0.5
    rules: Rules = NO_RULES
    exclude: Sequence[str] = ()
    include_seen: bool = False
    only_seen: bool = False


class Question(NamedTuple):
    placement: str
    query: Query
    user: Profile
    context: Profile
    """What the list follows from: the basket or the item if there is one, or else the user."""
    given: Rows = NO_ROWS
    """That basket or item, which never comes back."""


class Inventory(NamedTuple):
    """What may be recommended, by catalogue row."""

    available: Flags
    available_count: int
    stand_ins: Rows
    """The model row whose behaviour describes each item: its own, its lead's, or a similar item's."""
    is_new: Flags
    """The model has no events of it, nor of a variant of it."""
    next_new: Rows
    """From a stand-in to its first new item, and from that to the next; -1 ends the chain."""
    discounts: Floats
    """The log of a new item's chance over its stand-in's. Empty when no item is new."""
    leads: Rows
    """The first variant of each item's group, or the item itself."""
    next_variant: Rows
    """From a lead on, by sales; -1 ends the chain. Empty when no item is in a group."""
    category_leaders: Rows
    """The most popular item of each category, so that a long list's pool reaches the rare ones."""


class Facets(NamedTuple):
    """What describes each catalogue row."""

    categories: Ragged
    category_count: int
    members: Ragged
    """Each category's items, most popular first."""
    terms: Ragged
    term_norms: Floats
