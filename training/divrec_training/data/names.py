"""The names that exports usually give their columns, as `plain` spells them."""

import re
from typing import NamedTuple


class Name(NamedTuple):
    """The lowest rank wins. Two columns of one rank are ambiguous, unless they share a stem."""

    rank: int
    stem: str
    ending: int


def _any_of(stems: str, endings: str = "-", rank: int = 0) -> dict[str, Name]:
    """Each stem with each ending, the best ending first; "-" is none."""
    return {
        stem + ending.strip("-"): Name(rank, stem, place)
        for stem in stems.split()
        for place, ending in enumerate(endings.split())
    }


def _best_first(names: str) -> dict[str, Name]:
    return {name: Name(rank, name, 0) for rank, name in enumerate(names.split())}


_ID = "id uuid key idx number no num nr code ref -"
_THINGS = "item product prod article movie film book track song video anime game content"
_WHEN = "timestamp datetime ts at date dt dat on time"
_PRODUCT_TITLES = "producttitle itemtitle movietitle booktitle productname itemname articlename prodname"
_DESCRIPTIONS = "product item itemdescription productdescription description"

USER = {
    **_any_of("user customer cust member client shopper buyer reviewer subscriber household", _ID),
    **_any_of("uid userpseudoid", rank=1),
    **_any_of("visitor account profile person reader listener viewer player patron", _ID, rank=1),
    **_any_of("email customeremail useremail username", rank=2),
    **_any_of("session", _ID, rank=3),
}
ITEM = {
    **_any_of(_THINGS, _ID.removesuffix("-")),
    **_any_of(_THINGS, rank=1),  # beside a SKU, "product" is its name
    **_any_of("sku stock", "id code number no"),
    **_any_of("sku asin isbn iid productsku itemsku lineitemsku"),
    **_any_of("parentasin ean upc gtin barcode", rank=1),
    **_any_of("artist album business recipe course app listing post variant", _ID, rank=1),
    **_any_of(f"{_PRODUCT_TITLES} itemdescription lineitemname", rank=2),
}
TIME = {
    **_any_of("timestamp datetime ts epoch unixtime unixtimestamp unixreviewtime", "- utc s ms"),
    **_any_of(
        "event interaction transaction trans t invoice order purchase purchased ordered sale sales"
        " rating rated review view viewed click clicked watched played",
        _WHEN,
        rank=1,
    ),
    **_any_of("date", rank=2),
    **_any_of("time", rank=3),
    **_any_of("created", f"{_WHEN} -", rank=4),
}
RATING = {
    **_any_of("rating ratings stars starrating userrating bookrating reviewrating reviewscore"),
    **_any_of("overall score liked", rank=1),
}
EVENT = _any_of("event behavior behaviour action interaction feedback activity", "type name -")
QUANTITY = _best_first("quantity qty units lineitemquantity orderquantity quantityordered")
ORDER = _best_first(
    "orderid orderuuid orderkey ordernumber orderno ordernum ordernr orderref ordercode invoiceid invoiceno"
    " invoicenumber invoice basketid basketno basket receiptid receiptno receiptnumber transactionid"
    " transactionno transactionnumber billno"
)
CATEGORY = _best_first(
    "categories genres category genre categorynames categoryname productcategories productcategory"
    " productcategoryname itemcategories itemcategory categorycode categoryids categoryid cateid catid"
    " subcategory productsubcategory maincategory productsubclass subclass productclass producttype"
    " producttypename productgroup aisle aisleid department departmentid tags"
)
TITLE = _best_first(f"{_PRODUCT_TITLES} lineitemname title {_DESCRIPTIONS}")

# In these columns "no" or 0 rules an item out, and in the next ones "yes" or a date does.
_ON_SALE = (
    "available availability availableforsale active enabled visible visibility visibilityincatalog published"
    " forsale sellable instock stock stocks status stockstatus productstatus itemstatus poststatus"
    " availabilitystatus inventorystatus inventory stocklevel stockcount onhand stockonhand"
    " quantity qty stockquantity stockqty inventoryquantity inventoryqty variantinventoryqty unitsinstock"
    " availablequantity availableqty quantityavailable qtyavailable quantityinstock qtyinstock quantityonhand"
    " qtyonhand availablestock"
)
_OFF_SALE = (
    "discontinued deleted removed archived delisted retired expired hidden disabled inactive unavailable"
    " unpublished draft outofstock soldout"
)


def _yes_or_no(stems: str) -> list[str]:
    return [form.format(stem) for stem in stems.split() for form in ("{}", "is{}", "{}flag")]


WITHDRAWN = {*_yes_or_no(_OFF_SALE), *_any_of("discontinued deleted removed archived delisted", "at on date")}
STOCK = _any_of(" ".join([*_yes_or_no(_ON_SALE), *WITHDRAWN]))

IN_INTERACTIONS = {
    "user": USER,
    "item": ITEM,
    "time": TIME,
    "rating": RATING,
    "event": EVENT,
    "quantity": QUANTITY,
    "order": ORDER,
    "category": CATEGORY,
    "title": TITLE,
}
# In a catalogue a bare "id" or "name" is the item's; beside a customer it may be anyone's.
IN_ITEMS = {
    "item": {name: usual._replace(rank=2 * usual.rank) for name, usual in ITEM.items()}
    | _any_of("id", rank=1),
    "category": CATEGORY,
    "title": _best_first(f"{_PRODUCT_TITLES} title name {_DESCRIPTIONS}"),
    "stock": STOCK,
    "group": _best_first("itemgroupid groupid handle"),
}
STATUS_FLAGS = re.compile("available|active|enabled|visible|published|stock|onsale|deleted|discontinued")
