"""What requests and replies hold, and the limits on them."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from divrec.model.attributes import Value
from divrec.ranking.rules import MAX_RULES
from divrec.ranking.rungs import MAX_K
from divrec.serving import cursor

MAX_ID_LENGTH = 256
MAX_TITLE_LENGTH = 1000
MAX_ITEM_CATEGORIES = 100
MAX_WRITE_ROWS = 10_000
MAX_LISTED = 5000
MAX_TYPE_LENGTH = 100
MAX_RULE_LENGTH = 1200
MAX_NAME_LENGTH = 100
MAX_ARMS = 10
MIN_SHARE = 0.001
# Enough for three shares of 0.33.
SHARE_TOLERANCE = 0.011
# Histories hold 32-bit numbers, whose sums must stay finite.
MAX_AMOUNT = 10**15
# PostgreSQL cannot store NUL.
NO_NUL = r"^[^\x00]*$"

Id = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=NO_NUL)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH, pattern=NO_NUL)]
Title = Annotated[str, StringConstraints(max_length=MAX_TITLE_LENGTH, pattern=NO_NUL)]
EventType = Annotated[str, StringConstraints(max_length=MAX_TYPE_LENGTH, pattern=NO_NUL)]
Rule = Annotated[str, StringConstraints(min_length=1, max_length=MAX_RULE_LENGTH, pattern=NO_NUL)]
# Strict, or `true` would be a rating of 1.
Amount = Annotated[FiniteFloat, Field(strict=True, ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
EventKind = Literal["impression", "interest", "purchase", "return", "dislike"]
LISTED = Field(max_length=MAX_LISTED, fail_fast=True)
RULES = Field(max_length=MAX_RULES, fail_fast=True)
WRITTEN = Field(max_length=MAX_WRITE_ROWS, fail_fast=True)


def _epoch_seconds(moment: datetime) -> float:
    """A time in the future would stay a user's latest for as long, so it counts as now."""
    return min((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), time.time())


Timestamp = Annotated[
    datetime,
    AfterValidator(_epoch_seconds),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number"}]}),
]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ArmOptions(Schema):
    """The list options that an experiment's arm can set."""

    k: int = Field(20, ge=1, le=MAX_K)
    """How many items."""
    diversity: float = Field(0.5, ge=0, le=1)
    """0 is pure relevance, 0.5 the calibrated level and 1 the most varied."""
    filter: Annotated[list[Rule], RULES] = Field(default_factory=list)
    """Such as brand=Acme, price<=20 or category!=Wine. Several = on one field mean any of them."""
    max_per: Annotated[list[Rule], RULES] = Field(default_factory=list)
    """Such as brand:2, a hard cap over all pages."""
    boost: Annotated[list[Rule], RULES] = Field(default_factory=list)
    """Such as 2:brand=Acme, which multiplies the chance of the matching items."""
    show: Annotated[list[Rule], RULES] = Field(default_factory=list)
    """Attributes to add to each item."""
    category: Annotated[list[Id], LISTED] = Field(default_factory=list)
    """Only items in any of these."""
    exclude_category: Annotated[list[Id], LISTED] = Field(default_factory=list)
    """No items in any of these."""
    exclude: Annotated[list[Id], LISTED] = Field(default_factory=list)
    """Item ids to leave out."""
    max_per_category: int | None = Field(None, ge=1)
    """At most this many items of one category, over all pages."""
    include_seen: bool = False
    """Also offer what the user has had: the next order, or the next click."""
    only_seen: bool = False
    """Offer only what the user has bought: buy again."""
    details: bool = False
    """Add a title, categories and a reason to each item."""


class ListOptions(ArmOptions):
    cursor: str | None = Field(None, max_length=cursor.MAX_LENGTH)
    """The previous page's next_cursor."""
    experiment: str | None = Field(None, max_length=MAX_ID_LENGTH)
    """Give the user their arm's list in this experiment, and name the arm in the reply."""


class PersonalOptions(ListOptions):
    user_id: Id | None = None
    """Fit the list to this user too."""


class Session(PersonalOptions):
    history: Annotated[list[Id], LISTED] = Field(default_factory=list)
    """Item ids, oldest first. Unknown ones are ignored."""
    basket: Annotated[list[Id], LISTED] = Field(default_factory=list)
    """Item ids. The list completes them, and never holds them."""

    @model_validator(mode="after")
    def _asks_about_something(self) -> Self:
        if not {"user_id", "history", "basket"} & self.model_fields_set:
            raise PydanticCustomError("missing", "give a user_id, a history or a basket")
        return self


# A dict, because thousands of models would take longer to build than to rank.
class Candidate(TypedDict):
    item_id: Id
    score: NotRequired[Annotated[FiniteFloat | None, Field(description="On any scale; higher is better.")]]


class Candidates(PersonalOptions):
    items: Annotated[list[Candidate], LISTED]


class Event(Schema):
    user_id: Id
    item_id: Id
    timestamp: Timestamp | None = None
    """ISO 8601 (UTC unless it says otherwise), or epoch seconds or milliseconds. The default is now."""
    event_id: Id | None = None
    """An event with an id that is already stored is skipped, so a retry is safe."""
    event_type: EventType | None = None
    """Such as purchase, cart, view, impression, return or dislike. The default is a purchase."""
    rating: Amount | None = None
    """On the scale of the training data. A low one is a dislike."""
    quantity: Amount | None = None
    """A negative one is a return."""
    order_id: Id | None = None
    value: Amount | None = None
    """Money."""


class Events(Schema):
    events: Annotated[list[Event], WRITTEN]


class Reason(Schema):
    text: str
    basis: Literal["together", "similar", "again", "popular", "new", "given", "discovery"]
    because_of: list[str]
    """Items of the history that support this one, strongest first."""
    adds_category: str | None
    """A category that the list did not have before this item."""


class Listed(Schema):
    item_id: str
    score: float
    """Relevance. The order is the diversified one."""
    new: bool = False
    """Present for an item that was added after the model was trained."""
    title: str = ""
    categories: list[str] = []
    reason: Reason | None = None
    attributes: dict[str, Value | None] = {}
    """Those that `show` names."""


class Listing(Schema):
    user_id: str | None
    model_version: str
    source: Literal["personal", "session", "popular", "external"]
    items: list[Listed]
    next_cursor: str | None
    short_because: str = ""
    """Present when there are fewer than k items."""
    arm: str | None = None
    """Present when the request names an experiment, and null if the list is the ordinary one."""


class EventsStored(Schema):
    stored: int
    duplicates: int


class UserDeleted(Schema):
    user_id: str
    deleted_events: int


class UserMerge(Schema):
    from_user_id: Id
    """The visitor, whose id then starts afresh."""


class UserMerged(Schema):
    user_id: str
    merged_events: int


class HistoryRow(Schema):
    item_id: str
    state: EventKind
    """From purchase on, the item is kept out of the user's lists."""
    strength: float
    """How strongly it pulls lists toward the item."""
    count: int
    """The events that pull."""
    impressions: int
    """Since the user last responded to it."""
    first_time: float | None
    last_time: float | None


class StoredEvent(Schema):
    item_id: str
    timestamp: float
    event_id: str | None
    event_type: str | None
    rating: float | None
    quantity: float | None
    order_id: str | None
    value: float | None


class FileRow(Schema):
    item_id: str
    kind: EventKind
    quantity: float
    timestamp: float | None


class FirstList(Schema):
    experiment: str
    arm: str | None
    """Null if a merge left the user out of the result."""
    timestamp: float


class UserRecord(Schema):
    """Lists are oldest first. Times are epoch seconds, or null where the files had none."""

    user_id: str
    history: list[HistoryRow]
    """What lists are made from: a row for each item."""
    events: list[StoredEvent]
    file_rows: list[FileRow]
    """What the active model keeps of the user's other rows in the training files."""
    experiments: list[FirstList]


class ArmPlan(Schema):
    share: float = Field(ge=MIN_SHARE, le=1)
    """Of the users."""
    options: ArmOptions = ArmOptions.model_construct()
    """Those that are given replace the request's."""
    model_version: Id | None = None
    """By default, whichever model is active."""
    external: bool = False
    """The caller shows its own list, so the reply has no items."""

    @model_validator(mode="after")
    def _external_is_bare(self) -> Self:
        if self.external and (self.model_version or self.options.model_fields_set):
            raise PydanticCustomError("external", "an external arm takes no options and no model_version")
        return self


class ExperimentPlan(Schema):
    arms: dict[Name, ArmPlan] = Field(min_length=2, max_length=MAX_ARMS)
    """The first is the control."""

    @model_validator(mode="after")
    def _shares_are_whole(self) -> Self:
        if abs((total := sum(arm.share for arm in self.arms.values())) - 1) > SHARE_TOLERANCE:
            raise PydanticCustomError("shares", f"the arms' shares add up to {total:g}, and should to 1")
        return self


class StartedArm(Schema):
    share: float
    options: dict[str, Any]
    model_version: str | None
    external: bool


class _Experiment(Schema):
    name: str
    status: Literal["running", "stopped"]
    started_at: float
    stopped_at: float | None


class StartedExperiment(_Experiment):
    arms: dict[str, StartedArm]


class Figures(Schema):
    mean: float
    """For each user."""
    lift: float | None
    """Of capped values, over the control's: 0.1 is 10% more. Null for the control, or while it has none."""
    interval: list[float] | None
    """The lowest and the highest lift. With 95% confidence, all of them hold at every look."""


class ArmReport(StartedArm):
    users: int
    metrics: dict[str, Figures]
    """clicks, purchases, conversion, revenue and categories."""


class ExperimentReport(_Experiment):
    arms: dict[str, ArmReport]
    caps: dict[str, float]
    """The most that one user counts for in each metric's lift."""
    verdict: str


class Problem(Schema):
    detail: str
