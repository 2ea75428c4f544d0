"""What an event means. A row of a file and a row of POST /events both become an EVENT here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from divrec.model.arrays import Floats, Rows
from divrec.model.vocabulary import hash_id


class Kind(IntEnum):
    """From PURCHASE on, an event keeps its item out of the user's lists."""

    IMPRESSION = 0
    INTEREST = 1
    PURCHASE = 2
    """Also a good rating, or the strongest type in the data."""
    RETURN = 3
    DISLIKE = 4


EVENT = np.dtype(
    [
        ("time", np.float64),  # epoch seconds; 0 in a file without times
        ("item", np.int32),
        ("weight", np.float32),  # how strongly it pulls lists toward the item
        ("quantity", np.float32),  # bought; negative if returned, and 0 for a return of everything
        ("order", np.uint32),  # a hash of the order's id, or 0
        ("kind", np.uint8),
        ("only_in_file", np.bool_),  # so a stored event may turn out to be the same one
    ]
)
Events = NDArray[np.void]
NO_EVENTS: Events = np.zeros(0, EVENT)

USUAL_TYPES = {
    name: meaning
    for meaning, names in {
        (Kind.PURCHASE, 1.0): "purchase buy bought purchased order ordered transaction sale checkout like"
        " liked thumbsup rate rated rating review watch watched play played listen read download complete"
        " completed payment",
        (Kind.INTEREST, 0.5): "cart addtocart addcart addtobasket basket begincheckout favourite favorite fav"
        " wishlist addtowishlist bookmark save share follow comment star viewcart startcheckout"
        " addshippinginfo addpaymentinfo",
        (Kind.INTEREST, 0.25): "view viewed pv pageview viewitem itemview productview detail detailview click"
        " clicked selectitem selectpromotion open visit",
        (Kind.IMPRESSION, 0.0): "impression skip skipped remove removefromcart viewitemlist viewpromotion",
        (Kind.RETURN, 0.0): "return returned refund refunded cancel canceled cancelled cancellation",
        (Kind.DISLIKE, 0.0): "dislike disliked thumbsdown",
    }.items()
    for name in names.split()
}
ANY_TYPE = "*"


class Export(NamedTuple):
    """The period in which the files' rows and the stored events can be the same events."""

    end: float = 0.0
    """The latest time that the files can hold."""
    tolerance: float = 0.0
    """How many seconds a row's time may be off the time of the same stored event."""


@dataclass(frozen=True)
class EventRules:
    """Set by training, from its flags and its data. Type names are as `plain` spells them."""

    weights: Mapping[str, float] = field(default_factory=dict)
    """From --event-weights. With any of them, no weight is rescaled."""
    strongest: float = 1.0
    """The largest weight of a type in the data."""
    min_rating: float = 3.0

    def meaning(self, event_type: str | None) -> tuple[Kind, float] | None:
        """The kind and the weight, or None for an unknown type. No type is a purchase."""
        if not (name := plain(event_type or "")):
            return Kind.PURCHASE, 1.0
        kind, usual = USUAL_TYPES.get(name, (Kind.INTEREST, self.weights.get(ANY_TYPE)))
        if (weight := self.weights.get(name, usual)) is None:
            return None
        if not weight:
            return (kind if kind >= Kind.RETURN else Kind.IMPRESSION), 0.0
        is_strong = kind == Kind.PURCHASE or weight >= self.strongest
        scaled = weight if self.weights else min(weight / self.strongest, 1.0)
        return (Kind.PURCHASE if is_strong else Kind.INTEREST), scaled

    def known_types(self) -> list[str]:
        return [name for name in {**self.weights, **USUAL_TYPES} if name != ANY_TYPE]

    def events(
        self,
        items: Rows,
        times: ArrayLike,
        *,
        types: Sequence[str | None] = (None,),
        type_rows: Rows | int = 0,
        ratings: Floats | None = None,
        quantities: Floats | None = None,
        orders: ArrayLike = 0,
    ) -> Events:
        """Row i has the type `types[type_rows[i]]`. A missing rating or quantity is NaN.

        An unknown type, which another model may have known, only counts as an impression.
        """
        meanings = [self.meaning(name) or (Kind.IMPRESSION, 0.0) for name in types]
        events = np.zeros(len(items), EVENT)
        kinds, weights = events["kind"], events["weight"]
        events["item"], events["time"], events["order"] = items, times, orders
        kinds[:] = np.array([kind for kind, _ in meanings], np.uint8)[type_rows]
        weights[:] = np.array([weight for _, weight in meanings], np.float32)[type_rows]
        if ratings is not None:
            good = (ratings >= np.float32(self.min_rating)) & (kinds < Kind.PURCHASE)
            kinds[good], weights[good] = Kind.PURCHASE, 1
            kinds[ratings < np.float32(self.min_rating)] = Kind.DISLIKE
        bought: ArrayLike = 1
        if quantities is not None:
            # Beside a view or a cart, the column is often 0 for "not applicable".
            kinds[(quantities < 0) & (kinds == Kind.PURCHASE)] = Kind.RETURN
            kinds[(quantities == 0) & (kinds == Kind.PURCHASE)] = Kind.IMPRESSION
            np.copyto(events["quantity"], -np.abs(np.nan_to_num(quantities)), where=kinds == Kind.RETURN)
            bought = np.nan_to_num(quantities, nan=1)
        np.copyto(events["quantity"], bought, where=kinds == Kind.PURCHASE)
        weights *= (kinds == Kind.INTEREST) | (kinds == Kind.PURCHASE)
        return events


def purchases(items: Rows, times: ArrayLike) -> Events:
    events = np.zeros(len(items), EVENT)
    events["item"], events["time"], events["kind"] = items, times, Kind.PURCHASE
    events["weight"] = events["quantity"] = 1
    return events


def order_hash(order_id: str | None) -> int:
    return hash_id(order_id) % (2**32 - 1) + 1 if order_id else 0


def plain(name: str) -> str:
    """Without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())
