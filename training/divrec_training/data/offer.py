"""Which items lists may hold: not those that are unlisted, out of stock, a parent or only a fee."""

from typing import Any, NamedTuple

import polars as pl

from divrec.model.arrays import Flags
from divrec_training.data.catalogue import Descriptions

_SERVICE = (
    "(postage|shipping|carriage|delivery|freight|handling|packing|p p|s h|discount|coupon|manual|samples"
    "|adjustment|adjust bad debt|bad debt|rounding|gratuity|tax|vat|commission|surcharge)"
)
_WHICH = (
    "(next day|same day|standard|express|free|flat rate|international|overseas|extra|additional|online|dotcom"
    "|manual|order|sales|price|bank|card|credit card|payment|transaction|processing|service|admin|late"
    "|restocking|booking|cod|amazon|ebay|etsy|paypal|marketplace)"
)
_CHARGE = "(fee|charge|cost)s?"
# The whole title, in lower case and with single spaces between its words.
FEE = (
    f"^(({_WHICH} )*{_SERVICE}s?( (and )?{_SERVICE})*( {_CHARGE})?"
    f"|({_WHICH} )+{_CHARGE}|fees|charges|\\w+ (commission|surcharge))$"
)
NO_IDS = pl.Series(dtype=pl.String)


class Offer(NamedTuple):
    offered: Flags
    fees: Flags
    summary: dict[str, Any]


def read_offer(
    catalogue: Descriptions,
    listed: pl.Series | None,
    unavailable: dict[str, pl.Series],
    parents: pl.Series = NO_IDS,
) -> Offer:
    """`listed` are the ids of the shop's products, or None when there is no items source."""
    item_ids, titles = catalogue.item_ids, pl.Series(catalogue.title_list(), dtype=pl.String)
    names = titles.zip_with(titles != "", item_ids)
    fees = names.str.to_lowercase().str.replace_all(r"[\W_]+", " ").str.strip_chars().str.contains(FEE)
    unlisted = item_ids.clear()
    if listed is not None:
        is_listed = item_ids.is_in(listed.implode())
        unlisted, fees = item_ids.filter(~is_listed), fees & ~is_listed
    offered = ~fees & ~item_ids.is_in(pl.concat([unlisted, parents, *unavailable.values()]).implode())
    summary = {
        "offered_items": int(offered.sum()),
        "unlisted_items": {"count": len(unlisted), "examples": unlisted.head(5).to_list()},
        "unavailable_items": {name: len(ruled_out) for name, ruled_out in unavailable.items()},
        "parent_items": len(parents),
        "fees": names.filter(fees).sort().to_list(),
    }
    return Offer(offered.to_numpy(writable=True), fees.to_numpy(writable=True), summary)
