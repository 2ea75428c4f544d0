"""Every metric of the service. Names get the prefix divrec_, and counters the suffix _total."""

import time

import numpy as np

from divrec.monitoring.tally import Counter, Gauge, Histogram, Totals

OTHER_ROUTE = "other"
ROUTES = (
    "/recommend/{user_id}",
    "/recommend",
    "/similar/{item_id}",
    "/rerank",
    "/events",
    "/items",
    "/users/{user_id}",
    OTHER_ROUTE,
)
STATUSES = (200, 400, 401, 403, 404, 405, 413, 415, 422, 500, 503)
SOURCES = ("personal", "session", "popular")
_SECONDS = (5e-5, 1e-4, 2e-4, 3e-4, 5e-4, 7.5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


def _oldest(times: Totals) -> float:
    return time.time() - float(times.min())


REQUESTS = Counter("requests", "Requests answered.", route=ROUTES, status=[str(code) for code in STATUSES])
REQUEST_SECONDS = Histogram(
    "request_seconds", "From a request's headers to its reply.", _SECONDS, route=ROUTES
)
STAGE_SECONDS = Histogram(
    "stage_seconds",
    "Time in each stage of making a list.",
    (1e-5, 2.5e-5, *_SECONDS),
    stage=("history", "redis", "rank", "render"),
)
SHED = Counter("shed_requests", "Requests refused because the worker's queue was full.")()

LISTS = Counter("lists", "Lists served; popular is the fallback for an unknown history.", source=SOURCES)
SHORT_LISTS = Counter("short_lists", "Lists with fewer items than were asked for.")()
STALE_LISTS = Counter(
    "stale_lists", "Lists made without the user's latest events, for lack of the database."
)()
LIST_CATEGORIES = Histogram(
    "list_categories", "Distinct categories in a list.", (1, 2, 3, 5, 8, 12, 20, 30, 50, 100, 200, 500)
)()
GPU_FALLBACKS = Counter("gpu_fallbacks", "Searches too long for the GPU index, and made on the CPU.")()

CACHE_LOOKUPS = Counter("cache_lookups", "Reply cache lookups.", result=("hit", "miss"))
CACHE_ERRORS = Counter("cache_errors", "Redis calls that failed.")()
CACHE_BREAKER_OPEN = Gauge("cache_breaker_open", "1 while any worker does without Redis.")()

EVENTS = Counter("events", "Events received.", result=("stored", "duplicate"))
EVENT_LAG = Gauge(
    "event_lag_seconds", "How far the slowest worker may be behind events and catalogue changes.", _oldest
)()
DATABASE_UP = Gauge("database_up", "0 while any worker cannot reach the database.", np.min)()

MODEL_AGE = Gauge("model_age_seconds", "Age of the oldest model being served.", _oldest)()
MODEL_LOADS = Counter("model_loads", "Attempts to load a model.", result=("loaded", "refused"))
MODEL_REFUSED = Gauge("model_refused", "1 while any worker cannot load the active model.")()
