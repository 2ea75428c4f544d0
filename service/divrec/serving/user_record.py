"""All that is held on one user, for an access request."""

import orjson

from divrec.errors import UnavailableError
from divrec.live.updater import Updater
from divrec.model.events import Kind
from divrec.ranking.history import fold, merged, whole
from divrec.serving.user_events import UserEvents
from divrec.storage.journal import user_key

_KINDS = [kind.name.lower() for kind in Kind]


def user_record(updater: Updater, user_id: str) -> bytes:
    """As JSON. It reads the database, so it is for a thread. The catalogue plays no part."""
    if not updater.database_up:
        raise UnavailableError("the database is down")
    updater.users.refresh()
    snapshot, deleted_at = updater.snapshot, updater.users.deleted.get(user_key(user_id), 0)
    model = snapshot.catalogue.model
    own = UserEvents.unread(snapshot, user_id, deleted_at).read_all(updater.journal, snapshot)
    events = merged(own.trained(model), own.newer(model), model.export)
    entries = fold(whole(events), events).entries
    history = [
        {
            "item_id": own.item_id(model, item),
            "state": _KINDS[kind],
            "strength": round(strength, 6),
            "count": count,
            "impressions": impressions,
            "first_time": first or None,
            "last_time": last or None,
        }
        for item, kind, strength, count, impressions, first, last in entries[
            ["item", "kind", "strength", "count", "impressions", "first", "last"]
        ].tolist()
    ]
    in_files = events.compress(events["only_in_file"])[["item", "kind", "quantity", "time"]]
    file_rows = [
        {
            "item_id": model.items[item],
            "kind": _KINDS[kind],
            "quantity": round(quantity, 6),
            "timestamp": time or None,
        }
        for item, kind, quantity, time in in_files.tolist()
    ]
    stored, first_lists = updater.journal.all_user_events(user_id), updater.journal.first_lists_of(user_id)
    record = {"user_id": user_id, "history": history, "events": stored, "file_rows": file_rows}
    return orjson.dumps(record | {"experiments": first_lists})
