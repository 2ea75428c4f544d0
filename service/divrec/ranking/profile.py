"""What ranking knows of a user, a basket or one item: all three are a history."""

from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Floats, Ragged, Rows
from divrec.model.contents import Embedding, Model
from divrec.model.events import NO_EVENTS, Events, Kind
from divrec.ranking.appetite import appetites
from divrec.ranking.encode import encode
from divrec.ranking.history import ENTRY, IMPRESSION_SECONDS, fold, whole

# This many impressions without a response mean nothing yet.
FREE_IMPRESSIONS = 2
_NO_HISTORY = np.zeros(0, ENTRY)


class Profile(NamedTuple):
    """Rows are the catalogue's, oldest first."""

    event_count: int
    events: Events
    """These and the history are empty in a profile that is `trimmed`."""
    now: float
    history: Events
    """One `history.ENTRY` for each item."""
    likes: Rows
    model_likes: Rows
    """The same, with stand-ins for the items that the model has no events of."""
    hidden: Rows
    """Bought, returned or disliked."""
    disliked: Rows
    ignored: Rows
    """Each item once for every recent impression beyond the free ones."""
    matching: Floats
    ranking: Floats
    appetite: float
    is_trained: bool
    """Whether the model was fitted to this user."""

    @property
    def nbytes(self) -> int:
        return sum({id(field): getattr(field, "nbytes", 0) for field in self}.values())

    @property
    def is_trimmed(self) -> bool:
        return len(self.events) < self.event_count

    def trimmed(self) -> "Profile":
        """In less room, for keeping. Only the user's repeats need the rest."""
        copies = {rows.tobytes(): rows.copy() for rows in (self.likes, self.model_likes, self.hidden)}
        likes, model_likes, hidden = (
            copies[rows.tobytes()] for rows in (self.likes, self.model_likes, self.hidden)
        )
        return self._replace(
            events=NO_EVENTS,
            history=_NO_HISTORY,
            likes=likes,
            model_likes=model_likes,
            hidden=hidden,
            disliked=self.disliked.copy() if len(self.disliked) else NO_ROWS,
            ignored=self.ignored.copy() if len(self.ignored) else NO_ROWS,
        )

    def restored(self, events: Events) -> "Profile":
        """A trimmed one, with the events that it was made from."""
        return self._replace(events=events, history=fold(whole(events), events).entries)


def profile_of(model: Model, stand_ins: Rows, events: Events, user_row: int | None, changed: bool) -> Profile:
    """`events` are all of the user's. Unless they `changed` after training, the model has the vectors."""
    now, history, likes, model_likes, strengths, hidden, disliked, ignored = _folded(
        events, stand_ins, model.now
    )
    if not len(likes):
        matching, ranking, appetite = model.matching.offset, model.ranking.offset, 1.0
    elif user_row is not None and not changed:
        matching, ranking = model.matching.users[user_row], model.ranking.users[user_row]
        appetite = float(model.appetite.users[user_row])
    else:
        lists = Ragged(np.array([0, len(likes)]), model_likes)

        def vector(embedding: Embedding) -> Floats:
            own = (
                embedding.own_terms[:0] if user_row is None else embedding.own_terms[user_row : user_row + 1]
            )
            return np.asarray(encode(embedding, lists, strengths, model.item_categories, own)[0])

        matching, ranking = vector(model.matching), vector(model.ranking)
        appetite = float(appetites(model.appetite, lists, model.item_categories)[0])
    return Profile(
        event_count=len(events),
        events=events,
        now=now,
        history=history,
        likes=likes,
        model_likes=model_likes,
        hidden=hidden,
        disliked=disliked,
        ignored=ignored,
        matching=matching,
        ranking=ranking,
        appetite=appetite,
        is_trained=user_row is not None,
    )


@compiled
def _folded(
    events: Events, stand_ins: Rows, now: float
) -> tuple[float, Events, Rows, Rows, Floats, Rows, Rows, Rows]:
    history = fold(np.array([0, len(events)]), events).entries
    if len(events):
        now = max(now, events[-1]["time"])
    likes, model_likes, hidden, disliked = np.empty((4, len(history)), np.int32)
    strengths, ignored = np.empty(len(history), np.float32), np.empty(len(events), np.int32)
    liked_count = hidden_count = disliked_count = ignored_count = 0
    for entry in history:
        item = entry["item"]
        likes[liked_count], model_likes[liked_count] = item, stand_ins[item]
        strengths[liked_count], hidden[hidden_count], disliked[disliked_count] = entry["strength"], item, item
        liked_count += entry["strength"] > 0
        hidden_count += entry["kind"] >= Kind.PURCHASE.value
        disliked_count += entry["kind"] == Kind.DISLIKE.value
        if now - entry["shown"] < IMPRESSION_SECONDS:
            for _ in range(entry["impressions"] - FREE_IMPRESSIONS):
                ignored[ignored_count] = item
                ignored_count += 1
    return (
        now,
        history,
        likes[:liked_count],
        model_likes[:liked_count],
        strengths[:liked_count],
        hidden[:hidden_count],
        disliked[:disliked_count],
        ignored[:ignored_count],
    )
