"""A page in the cache, with what it takes to tell whether the stock has made it wrong since."""

import struct
import time

import numpy as np
from xxhash import xxh3_128_digest

from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS
from divrec.serving.pages import Page, PageRequest
from divrec.serving.visitor import Visitor

# The stock at which the page was last known to be right: its digest, and the worker's `read_through`.
_STAMP = struct.Struct("<Qq")
# When the page expires, its category count, whether it is short, and how many rows follow before its JSON.
_HEAD = struct.Struct("<dIii")
_ROWS_START, _ROW_BYTES = _STAMP.size + _HEAD.size, NO_ROWS.itemsize


def key_of(snapshot: Snapshot, visitor: Visitor, request: PageRequest) -> bytes:
    """A hash, so that a long request takes no more room than a short one."""
    version, descriptions = snapshot.manifest.version.encode(), snapshot.overlay.description_digest
    # Prices change often, and most lists do not depend on them.
    attributes = snapshot.overlay.attribute_digest if request.reads_attributes else 0
    return xxh3_128_digest(
        b"%b d%d a%d %b %b" % (version, descriptions, attributes, request.key, visitor.key)
    )


def pack(snapshot: Snapshot, page: Page, seconds: int) -> bytes:
    head = _HEAD.pack(time.time() + seconds, page.category_count, page.is_short, len(page.rows))
    return b"".join((_stamp(snapshot), head, page.rows.tobytes(), page.json))


def unpack(packed: bytes) -> Page | None:
    """None once it has expired, which a copy from Redis does before the memory cache drops it."""
    expires_at, category_count, is_short, count = _HEAD.unpack_from(packed, _STAMP.size)
    if expires_at < time.time():
        return None
    rows = np.frombuffer(packed, NO_ROWS.dtype, count, _ROWS_START)
    return Page(packed[_ROWS_START + count * _ROW_BYTES :], bool(is_short), category_count, rows)


def has_same_stock(snapshot: Snapshot, packed: bytes) -> bool:
    return bool(_STAMP.unpack_from(packed)[0] == snapshot.overlay.stock_digest)


def outlives_changes(
    snapshot: Snapshot, visitor: Visitor, request: PageRequest, packed: bytes, page: Page
) -> bool:
    """Whether its items are all available, and none that has come back since this worker stamped it is among
    its candidates."""
    if not snapshot.catalogue.inventory.available.take(page.rows).all():
        return False
    stamped_at, query = _STAMP.unpack_from(packed)[1], request.query
    if snapshot.last_return <= stamped_at:
        return True
    if query.rules.caps:  # a cap looks past the pool
        return False
    whole = query._replace(k=request.list_length)
    candidates = snapshot.recommender.match(visitor.question(snapshot.recommender, whole))
    return bool(snapshot.returned_at.take(candidates).max(initial=0) <= stamped_at)


def restamped(snapshot: Snapshot, packed: bytes) -> bytes:
    return _stamp(snapshot) + packed[_STAMP.size :]


def _stamp(snapshot: Snapshot) -> bytes:
    return _STAMP.pack(snapshot.overlay.stock_digest, snapshot.read_through)
