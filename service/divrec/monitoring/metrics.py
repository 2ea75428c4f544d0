"""Every metric of the service.

Series with known labels are made here, so that they start at 0 and a request need not look them up.
"""

import math

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (5e-5, 1e-4, 2e-4, 3e-4, 5e-4, 7.5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUESTS = Counter("divrec_requests", "Requests answered.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "divrec_request_seconds", "From a request's headers to its reply.", ["route"], buckets=_SECONDS
)
SHED = Counter("divrec_shed_requests", "Requests refused because the worker had no room for them.")

_stages = Histogram(
    "divrec_stage_seconds",
    "Time in each stage of making a list.",
    ["stage"],
    buckets=(1e-5, 2.5e-5, *_SECONDS),
)
HISTORY_SECONDS, REDIS_SECONDS = _stages.labels("history"), _stages.labels("redis")
RANK_SECONDS, RENDER_SECONDS = _stages.labels("rank"), _stages.labels("render")

_lists = Counter("divrec_lists", "Lists served; popular is the fallback for an unknown history.", ["source"])
LISTS = {source: _lists.labels(source) for source in ("personal", "session", "popular")}
SHORT_LISTS = Counter("divrec_short_lists", "Lists with fewer items than were asked for.")
STALE_LISTS = Counter(
    "divrec_stale_lists", "Lists made without the user's latest events, for lack of the database."
)
LIST_CATEGORIES = Histogram(
    "divrec_list_categories",
    "Distinct categories in a list.",
    buckets=(1, 2, 3, 5, 8, 12, 20, 30, 50, 100, 200, 500),
)
GPU_FALLBACKS = Counter("divrec_gpu_fallbacks", "Searches too long for the GPU index, and made on the CPU.")

# Only a running experiment's names are labels, never what a caller sends.
EXPERIMENT_LISTS = Counter(
    "divrec_experiment_lists", "Lists that named an experiment.", ["result", "experiment", "arm"]
)
UNASSIGNED_LISTS = {
    why: EXPERIMENT_LISTS.labels(why, "", "") for why in ("not_running", "no_user", "no_model")
}
UNRECORDED_LISTS = Counter(
    "divrec_unrecorded_lists", "Lists in experiments that found no room to wait for the database."
)

_lookups = Counter("divrec_cache_lookups", "Reply cache lookups.", ["result"])
CACHE_LOOKUPS = {result: _lookups.labels(result) for result in ("hit", "miss")}
CACHE_ERRORS = Counter("divrec_cache_errors", "Redis calls that failed.")
CACHE_BREAKER_OPEN = Gauge(
    "divrec_cache_breaker_open", "1 while any worker does without Redis.", multiprocess_mode="livemax"
)

_events = Counter("divrec_events", "Events received.", ["result"])
EVENTS_STORED, EVENTS_DUPLICATE = _events.labels("stored"), _events.labels("duplicate")
DATABASE_UP = Gauge(
    "divrec_database_up", "0 while any worker cannot read or write the database.", multiprocess_mode="livemin"
)

_loads = Counter("divrec_model_loads", "Attempts to load a model.", ["result"])
MODELS_LOADED, MODELS_REFUSED = _loads.labels("loaded"), _loads.labels("refused")
MODEL_REFUSED = Gauge(
    "divrec_model_refused", "1 while any worker cannot load the active model.", multiprocess_mode="livemax"
)
MODEL_WORKERS = Gauge(
    "divrec_model_workers", "Workers by model version.", ["version"], multiprocess_mode="livesum"
)

# These two hold a time, and a scrape reports its age, which then grows even while a worker is stuck.
CAUGHT_UP_AT = Gauge(
    "divrec_event_lag_seconds",
    "How far the slowest worker may be behind events and catalogue changes.",
    multiprocess_mode="livemin",
)
MODEL_CREATED_AT = Gauge(
    "divrec_model_age_seconds", "Age of the oldest model being served.", multiprocess_mode="livemin"
)

# A worker that is still starting must not lower the minimum.
DATABASE_UP.set(1)
CAUGHT_UP_AT.set(math.inf)
MODEL_CREATED_AT.set(math.inf)
# So that its file is there for `open_metrics`. A scrape leaves out the series that are 0.
MODEL_WORKERS.labels("")
