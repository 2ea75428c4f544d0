"""The routes that return lists."""

import asyncio
from functools import partial

from divrec.api.messages import Answer, Ask, Reply, RequestError, after
from divrec.api.pages import ranked_page, reply_with, reranked_page
from divrec.api.schemas import Candidates, Session
from divrec.live.follower import Follower
from divrec.live.view import View, Visitor
from divrec.live.visitors import Visitors
from divrec.monitoring import metrics
from divrec.storage.cache import MemoryCache, RedisCache

# Work on more items than this, one by one in Python, leaves the event loop.
LARGE = 300
_HIT, _MISS, _OFF = ([(b"x-cache", state)] for state in (b"hit", b"miss", b"off"))
_HITS, _MISSES = metrics.CACHE_LOOKUPS("hit"), metrics.CACHE_LOOKUPS("miss")


class Lists:
    """`admin` says whether the caller may see a user's history."""

    def __init__(
        self, follower: Follower, visitors: Visitors, cache: MemoryCache | RedisCache | None
    ) -> None:
        self._follower, self._visitors, self._cache = follower, visitors, cache

    def recommend(self, user_id: str, ask: Ask, admin: bool) -> Answer:
        """A varied list for one user. An unknown user gets a varied list of popular items."""
        view = self._follower.view
        visitor = self._visitors.find(view, user_id)
        if isinstance(visitor, Visitor):
            return self._list(view, user_id, ask, admin, visitor)
        return after(visitor, partial(self._list, view, user_id, ask, admin))

    def session(self, body: Session, admin: bool) -> Answer:
        """A varied list for an anonymous history."""
        view, ask = self._follower.view, Ask.of(body)

        def visitor() -> Visitor:
            return view.visitor(None, view.catalogue.rows(body.history))

        if len(body.history) > LARGE:
            return after(asyncio.to_thread(visitor), partial(self._list, view, None, ask, True))
        return self._list(view, None, ask, True, visitor())

    def similar(self, item_id: str, ask: Ask, admin: bool) -> Answer:
        """A varied list of items like one item."""
        view = self._follower.view
        if (row := view.catalogue.row(item_id)) is None:
            raise RequestError(404, f"unknown item {item_id!r}")
        if ask.query.include_seen:
            ask = ask._replace(query=ask.query._replace(include_seen=False))
        return self._list(
            view, None, ask, True, Visitor(view.recommender.item_profile(row), b"item %d" % row)
        )

    def rerank(self, body: Candidates, admin: bool) -> Answer:
        """Your own candidates, in a varied order."""
        view, ask = self._follower.view, Ask.of(body)

        def reply(visitor: Visitor) -> Answer:
            source = b"session" if visitor.profile.scoring == "popularity" else b"personal"
            finish = partial(reply_with, view, body.user_id, source, _OFF)
            make = partial(reranked_page, view, visitor.profile, body, ask, admin)
            return after(asyncio.to_thread(make), finish) if len(body.items) > LARGE else finish(make())

        visitor = view.visitor(None) if body.user_id is None else self._visitors.find(view, body.user_id)
        return reply(visitor) if isinstance(visitor, Visitor) else after(visitor, reply)

    def _list(self, view: View, user_id: str | None, ask: Ask, admin: bool, visitor: Visitor) -> Answer:
        profile, cache = visitor.profile, self._cache
        source = b"popular" if profile.scoring == "popularity" else b"personal" if user_id else b"session"
        is_large = len(ask.query.exclude) > LARGE or (ask.details and ask.query.k > LARGE)
        if cache is None and not is_large:
            return reply_with(view, user_id, source, _OFF, ranked_page(view, profile, ask, admin))
        key = b"%b%b%d%b" % (view.key, ask.key, admin and ask.details, visitor.key)

        def store(page: bytes) -> Reply:
            if cache is None:
                return reply_with(view, user_id, source, _OFF, page)
            _MISSES.add()
            cache.put(key, page)
            return reply_with(view, user_id, source, _MISS, page)

        def use(page: bytes | None) -> Answer:
            if page is not None:
                _HITS.add()
                return reply_with(view, user_id, source, _HIT, page)
            if is_large:
                return after(asyncio.to_thread(ranked_page, view, profile, ask, admin), store)
            return store(ranked_page(view, profile, ask, admin))

        found = None if cache is None else cache.get(key)
        return use(found) if found is None or isinstance(found, bytes) else after(found, use)
