"""The rules that the flags and the data set for event types and ratings."""

import numpy as np

from divrec.errors import DivrecError
from divrec.model.arrays import Floats
from divrec.model.events import ANY_TYPE, EventRules, plain
from divrec_training.data.log import Log
from divrec_training.data.options import DataOptions

USUAL_TOP_RATING = 5


def event_rules(files: Log, stored: Log, options: DataOptions, notes: list[str]) -> EventRules:
    _require_columns(files, stored, options)
    file_types, stored_types = ({plain(name or "") for name in log.type_names()} for log in (files, stored))
    weights = type_weights(file_types, options)
    types = sorted(file_types | stored_types)
    if absent := sorted(weights.keys() - {ANY_TYPE, *types}):
        notes.append(f"--event-weights names types that no row has: {', '.join(absent)}")
    # The strongest type present counts in full, so a log of nothing but views is not a faint one.
    strongest = max(_weights(EventRules(weights), types).values(), default=0) or 1.0
    rules = EventRules(weights, strongest, min_rating(files.ratings, stored.ratings, options))

    used = _weights(rules, types)
    if any(types):
        listed = [f"{name or '(blank)'} = {weight:g}" for name, weight in used.items()]
        notes.append(f"event weights: {', '.join(listed[:20])}")
    if unknown := sorted(stored_types - used.keys()):
        notes.append(f"stored events of the types {unknown[:20]} count as impressions (--event-weights)")
    if files.ratings is not None and (unrated := np.count_nonzero(np.isnan(files.ratings))):
        notes.append(f"{unrated:,} rows have no rating, which does not count against the item")
    return rules


def type_weights(file_types: set[str], options: DataOptions) -> dict[str, float]:
    """Those of --event-weights, and 1 for a file's only type."""
    weights = {
        ANY_TYPE if name.strip() == ANY_TYPE else plain(name): weight
        for name, weight in options.event_weights
    }
    if unknown := sorted(name for name in file_types if not EventRules(weights).meaning(name)):
        if len(file_types) > 1:
            raise DivrecError(
                f"how much do the event types {unknown[:20]} count? Pass --event-weights {unknown[0]}=1,..."
                " (1 is a purchase, 0.25 a view, 0 an impression; * stands for the rest),"
                " or --event-column none"
            )
        weights[unknown[0]] = 1.0
    return weights


def _require_columns(files: Log, stored: Log, options: DataOptions) -> None:
    """A flag that would change nothing points to a column that was not found."""
    if not len(files):
        return
    advice = "name them with --{0}-column, or pass --{0}-column none if only live events have them"
    has_types = files.types or any(stored.type_names())
    if options.event_weights and not (has_types or options.event_column):
        raise DivrecError(f"--event-weights needs event types; {advice.format('event')}")
    has_ratings = files.ratings is not None or stored.ratings is not None
    if options.min_rating is not None and not (has_ratings or options.rating_column):
        raise DivrecError(f"--min-rating needs ratings; {advice.format('rating')}")


def _weights(rules: EventRules, types: list[str]) -> dict[str, float]:
    return {name: meaning[1] for name in types if (meaning := rules.meaning(name))}


def min_rating(files: Floats | None, stored: Floats | None, options: DataOptions) -> float:
    if options.min_rating is not None:
        return options.min_rating
    in_files = files is not None and not np.isnan(files).all()
    # Anyone's stray live rating must not change what the files' ratings mean.
    ratings = files if in_files else stored
    if ratings is None:
        ratings = np.zeros(0, np.float32)
    # The first few live ratings, which may all be low, must not pass for the whole scale.
    low = np.fmin.reduce(ratings, initial=1)
    high = np.fmax.reduce(ratings, initial=1 if in_files else USUAL_TOP_RATING)
    middle = float(low + high) / 2
    if in_files and low <= 0 and high > 1 and options.unrated is None:
        _require_real_lowest(ratings, float(low), middle)
    if high > 10 and np.count_nonzero(ratings < middle) > 0.8 * np.count_nonzero(~np.isnan(ratings)):
        raise DivrecError(
            f"the rating {high:g} is far above most others, so the scale is unclear; pass --min-rating"
        )
    return middle


def _require_real_lowest(ratings: Floats, low: float, middle: float) -> None:
    """Few people give the lowest rating. A heap of 0 or -1 is more often a mark for "not rated"."""
    count, rated = np.count_nonzero(ratings == low), np.count_nonzero(~np.isnan(ratings))
    if 20 * count > rated:
        second = np.count_nonzero(ratings == ratings[ratings > low].min())
        if 2 * count > rated or count > 3 * second:
            raise DivrecError(
                f"{count:,} of {rated:,} ratings are {low:g}; if that means not rated,"
                f" pass --unrated {low:g}, and if it is the lowest rating, pass --min-rating {middle:g}"
            )
