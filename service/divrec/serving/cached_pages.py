"""A page in the cache, with what it takes to tell whether the stock has made it wrong since."""

import struct
import time

import numpy as np
from xxhash import xxh3_128_digest

from divrec.catalogue.variants import with_variants
from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Rows
from divrec.ranking.rungs import ENDS, POOL_SIZES, rung_count
from divrec.serving.cursor import TAG_BYTES
from divrec.serving.pages import Page, PageRequest
from divrec.serving.visitor import Visitor

# When it expires, the stock's digest, the page's category count and whether it is short, and the lengths of
# the two lists of rows that follow: the page's own, and the missing candidates, or -1 if those are not known.
_HEAD = struct.Struct("<dQIiii")
_ROW_BYTES = NO_ROWS.itemsize


def key_of(snapshot: Snapshot, visitor: Visitor, request: PageRequest) -> bytes:
    """A hash, so that a long request takes no more room than a short one."""
    version, descriptions = snapshot.manifest.version.encode(), snapshot.overlay.description_digest
    # Prices change often, and most lists do not depend on them.
    attributes = snapshot.overlay.attribute_digest if request.reads_attributes else 0
    return xxh3_128_digest(
        b"%b d%d a%d %b %b" % (version, descriptions, attributes, request.key, visitor.key)
    )


def pack(snapshot: Snapshot, visitor: Visitor, request: PageRequest, page: Page, seconds: int) -> bytes:
    # A shop that sends no stock is spared the second search.
    stock = snapshot.overlay.stock_digest
    missing = _missing_candidates(snapshot, visitor, request) if stock else None
    count = -1 if missing is None else len(missing)
    head = _HEAD.pack(time.time() + seconds, stock, page.category_count, page.is_short, len(page.rows), count)
    return b"".join((head, page.rows.tobytes(), b"" if missing is None else missing.tobytes(), page.json))


def unpack(snapshot: Snapshot, cached: bytes) -> Page | None:
    """None once it expires, an item of it is unavailable, or one that could have been in it is back."""
    expires_at, stock, category_count, is_short, own_count, missing_count = _HEAD.unpack_from(cached)
    if expires_at < time.time():  # a copy from Redis enters the memory cache late
        return None
    count = own_count + max(missing_count, 0)
    rows = np.frombuffer(cached, NO_ROWS.dtype, count, _HEAD.size)
    if stock != snapshot.overlay.stock_digest:
        if missing_count < 0 and (stock or snapshot.overlay.offered_count):
            return None
        available = snapshot.catalogue.inventory.available.take(rows).tobytes()
        if 0 in available[:own_count] or 1 in available[own_count:]:
            return None
    return Page(cached[_HEAD.size + count * _ROW_BYTES :], bool(is_short), category_count, rows[:own_count])


def _missing_candidates(snapshot: Snapshot, visitor: Visitor, request: PageRequest) -> Rows | None:
    """The unavailable items among those that the page was picked from, or None if any could be.

    The search takes every item to be available, and goes deep enough to reach as many available ones.
    """
    query, recommender, inventory = request.query, snapshot.fully_stocked, snapshot.catalogue.inventory
    if query.rules.caps:  # a cap looks past the pool
        return None
    question = visitor.question(recommender, query)
    own = rung_count(min(len(request.served_tags) // TAG_BYTES + query.k, int(ENDS[-1]))) - 1
    share = 1.0
    for rung in range(own + 1, len(ENDS)):
        if share * POOL_SIZES[rung] >= POOL_SIZES[own]:
            rows = recommender.match(question._replace(query=query._replace(k=int(ENDS[rung]))))
            missing = rows[~inventory.available.take(rows)]
            share = 1 - len(missing) / max(len(rows), 1)
            if share * POOL_SIZES[rung] >= POOL_SIZES[own] or len(rows) < POOL_SIZES[rung]:
                missing = with_variants(inventory, missing)
                return np.asarray(missing[~inventory.available.take(missing)])
    return None
