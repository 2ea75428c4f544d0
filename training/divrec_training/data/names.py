"""The names that exports usually give their columns, as `spelling` gives them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from divrec.model.events import plain

# The rank of a column that the user named, and the first of the names that only hint at a role.
GIVEN, WEAK = -10, 1000


class Name(NamedTuple):
    """The lowest rank wins. Two columns of one rank are ambiguous, unless they share a stem."""

    rank: int
    stem: str
    ending: int

    @property
    def is_weak(self) -> bool:
        return self.rank >= WEAK


def _any_of(stems: str, endings: str = "-", rank: int = 0) -> dict[str, Name]:
    """Each stem with each ending, the best ending first; "-" is none."""
    return {
        stem + ending.strip("-"): Name(rank, stem, place)
        for stem in stems.split()
        for place, ending in enumerate(endings.split())
    }


def _best_first(names: str, first: int = 0) -> dict[str, Name]:
    return {name: Name(rank, name, 0) for rank, name in enumerate(names.split(), first)}


_ID = "id uuid key idx number no num nr code ref -"
_OTHER_ID = "identifier guid uid externalid reference hash"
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
    **_any_of("customer user client member", f"uniqueid globalid masterid {_OTHER_ID}", rank=WEAK),
    **_any_of("emailaddress customername", rank=WEAK + 1),
}
ITEM = {
    **_any_of(_THINGS, _ID.removesuffix("-")),
    **_any_of(_THINGS, rank=1),  # beside a SKU, "product" is its name
    **_any_of("sku stock", "id code number no"),
    **_any_of("sku asin isbn iid productsku productcodesku itemsku lineitemsku variantsku"),
    **_any_of("parentasin ean upc gtin barcode", rank=1),
    **_any_of("artist album business recipe course app listing post variant variation", _ID, rank=1),
    **_any_of(f"{_PRODUCT_TITLES} itemdescription lineitemname", rank=2),
    **_any_of("item product article", _OTHER_ID, rank=WEAK),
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
    **_any_of("datecreated dateordered dateplaced datepurchased placedat processedat", rank=WEAK),
    **_any_of("dateadded addedat occurredat", rank=WEAK + 1),
    **_any_of("paidat datepaid", rank=WEAK + 2),
}
RATING = {
    **_any_of("rating ratings stars starrating userrating bookrating reviewrating reviewscore"),
    **_any_of("overall score liked", rank=1),
    **_any_of("eventvalue value label", rank=WEAK),
}
EVENT = _any_of("event behavior behaviour action interaction feedback activity", "type name -") | _best_first(
    "transactiontype type", WEAK
)
QUANTITY = _best_first("quantity qty units lineitemquantity orderquantity quantityordered qtyordered")
ORDER = _best_first(
    "orderid orderuuid orderkey ordernumber orderno ordernum ordernr orderref orderreference ordercode"
    " invoiceid invoiceno invoicenumber invoice basketid basketno basket receiptid receiptno receiptnumber"
    " transactionid transactionno transactionnumber billno"
) | _best_first("ordername incrementid order name", WEAK)
CATEGORY = _best_first(
    "categories genres category genre categorynames categoryname productcategories productcategory"
    " productcategoryname itemcategories itemcategory categorycode categoryids categoryid cateid catid"
    " subcategory productsubcategory maincategory productsubclass subclass productclass producttype"
    " producttypename productgroup aisle aisleid department departmentid tags"
)
# What the variants of one product share, or their parent's id. Some shops use all but the first for ranges.
GROUP = _best_first("itemgroupid") | _best_first(
    "variantgroupid variantgroup parentsku parentid parent parentproductid parentitemid parentasin parentcode"
    " postparent mastersku masterid handle handleid urlhandle producthandle groupid productid productcode"
    " styleid stylecode",
    WEAK,
)
TITLE = _best_first(f"{_PRODUCT_TITLES} lineitemname title {_DESCRIPTIONS}")

# In these columns "no" or 0 rules an item out, and in the next ones "yes" or a date does.
_SHOWN = (
    "active enabled visible visibility visibilityincatalog visibilityincatalogue productvisible published"
    " publishedononlinestore online productonline status productstatus itemstatus poststatus"
)
_IN_STOCK = (
    "available availability availableforsale forsale sellable instock stockstatus availabilitystatus"
    " inventorystatus availablefororder allowpurchases purchasable"
)
_COUNTS = (
    "stock stocks inventory stocklevel stockcount onhand stockonhand currentstock currentstocklevel"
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
STOCK = _any_of(" ".join([*_yes_or_no(f"{_SHOWN} {_IN_STOCK} {_COUNTS}"), *WITHDRAWN]))
COUNTS = set(_COUNTS.split())
# What these say of a product holds for its variants.
PRODUCT_STATUS = {*_yes_or_no(_SHOWN), *WITHDRAWN} - {*_yes_or_no("outofstock soldout")}
# In these columns "yes" or a date says that an order did not stand.
_UNDONE = "cancelled canceled refunded voided returned"
UNDONE = {*_yes_or_no(_UNDONE), *_any_of(f"{_UNDONE} cancellation cancel", "at on date")}
# These count the units of a row that did not stand.
UNDONE_UNITS = {
    form.format(thing, units, undone)
    for form in ("{0}{1}{2}", "{0}{2}{1}")
    for thing in ("", "product", "item")
    for units in ("qty", "quantity")
    for undone in (*_UNDONE.split(), "return")
}
VALID = {*_yes_or_no("valid")}
_OF_AN_ORDER = "order financial payment fulfillment fulfilment item line lineitem invoice post"
STATUS = _any_of(
    " ".join(["status state", *_any_of(_OF_AN_ORDER, "status state"), *UNDONE, *UNDONE_UNITS, *VALID])
)

# Roles are settled in this order.
IN_INTERACTIONS = {
    "user": USER,
    "item": ITEM,
    "time": TIME,
    "event": EVENT,
    "rating": RATING,
    "quantity": QUANTITY,
    "order": ORDER,
    "status": STATUS,
    "category": CATEGORY,
    "title": TITLE,
    "group": {name: GROUP[name] for name in ("itemgroupid", "parentsku", "parentasin", "producthandle")},
}
# In a catalogue a bare "id" or "name" is the item's; beside a customer it may be anyone's.
IN_ITEMS = {
    "item": {name: usual._replace(rank=min(2 * usual.rank, WEAK)) for name, usual in ITEM.items()}
    | _any_of("id", rank=1)
    | _best_first("entityid handle", WEAK),
    "key": _any_of("id sku productid entityid postid productcodesku"),
    "group": GROUP,
    "children": _best_first("configurablevariations variantskus childskus children variations", WEAK),
    "row kind": _best_first("rowtype fieldtype itemtype item type", WEAK),
    "category": CATEGORY | _best_first("type class collections collection tags", 2 * WEAK),
    "title": _best_first(f"{_PRODUCT_TITLES} title name {_DESCRIPTIONS}"),
    "stock": STOCK,
    "tracked": _best_first(
        "variantinventorytracker inventorytracker inventorytracking trackinventory managestock"
    ),
    "backorders": _best_first(
        "variantinventorypolicy inventorypolicy continuesellingwhenoutofstock backordersallowed"
        " allowbackorders backorders"
    ),
    "attribute": {},
}
NOT_CATEGORIES = re.compile(
    "available|active|enabled|visible|published|stock|onsale|deleted|discontinued|promo|featured|tax|shipping"
)

# A longer name that begins or ends with a usual one hints at these roles, unless it also has such a word.
_NEVER = "count total avg average mean min max per price cost is has url link image previous next related"
_PEOPLE = "customer user member account client buyer seller vendor"
OTHER_WORDS = {
    role: {*f"{_NEVER} {words}".split()}
    for role, words in {
        "user": "seller vendor merchant supplier staff employee admin agent sales store cashier by referrer",
        "item": "parent category tax",
        "time": f"{_PEOPLE} birth signup registration registered join joined first release released expiry"
        " expiration due ship shipped shipping delivery delivered cancel cancelled canceled refund return"
        " login",
        "event": "",
        "rating": "score overall liked age content seller vendor credit risk",
        "quantity": "stock available refund refunded returned cancelled canceled shipped invoiced",
        "order": "parent original",
        "status": f"{_PEOPLE} state subscription email product stock refund return review marital amount",
        "category": f"{_PEOPLE} description device event page order payment shipping tax age price",
        "title": f"{_PEOPLE} description name meta seo page review job category option shipping",
    }.items()
}
# Alone, few words say whose id a column holds: "contact_person" is no customer.
_ID_WORDS = {
    *_any_of("user customer member client visitor buyer email username item product article sku isbn asin")
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\WA-Z\d_]*|\d+")


def spelling(name: str) -> str:
    """Without case and punctuation, a feed's `g:` before it, or a type or a legend such as (0/1) after it."""
    return plain(_bare(name))


def _bare(name: str) -> str:
    name = re.sub(r"^\s*\w:|(:(token|float|int|string)(_seq)?| \([^()]*[/=,][^()]*\))\s*$", "", name)
    return re.sub(r"^(?i:id)[_ ](.+)", r"\1_id", name)


def match(name: str, role: str, usual: Mapping[str, Mapping[str, Name]]) -> Name | None:
    """How well a column's name suits a role, if at all."""
    if role == "attribute":
        return Name(0, name, 0) if name else None
    if found := usual[role].get(spelling(name)):
        return found
    if role not in OTHER_WORDS or any(spelling(name) in usual[other] for other in usual):
        return None
    in_order = re.sub(r"(.+) \((.+)\)$", r"\2 \1", _bare(name))  # "Email (Billing)" is "Billing Email"
    words = [word.casefold() for word in _WORD.findall(in_order)]
    for size in range(len(words) - 1, 0, -1):
        for part, rest in ((words[-size:], words[:-size]), (words[:size], words[size:])):
            found = usual[role].get("".join(part))
            is_vague = (
                role in ("user", "item") and size == 1 and (part != words[-1:] or part[0] not in _ID_WORDS)
            )
            if not found or is_vague or (found.is_weak and size == 1):
                continue
            if OTHER_WORDS[role].isdisjoint(rest if size > 1 else words):
                # The longer the usual part, the better the hint.
                return Name(WEAK + 100 * max(4 - size, 1) + found.rank % WEAK, name, 0)
    return None
