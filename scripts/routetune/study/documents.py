"""The documents in a store. Every later release must still read them."""

from typing import Literal, NotRequired, TypedDict

from routetune.files import Json
from routetune.measure.records import AccuracyRecord, ShapeSpeedup, TimingRecord
from routetune.report.records import Changes, Credit, Retimed
from routetune.space.precision import Sensitivities
from routetune.study.records import Source


class EngineFile(TypedDict):
    bytes: int
    sha256: str


EngineFiles = dict[str, EngineFile]


class Tuned(TypedDict):
    """What a delivered engine was tuned for, and what was found. It holds no absolute path."""

    name: str
    backend: str
    mode: str
    settings: Json  # the keys of the config that say how it is checked and timed
    shapes: Json  # each input's "min", "opt" and "max"; empty where they are not known
    route: Changes  # the values that differ from the knobs' defaults, as in the next
    default_route: Changes
    lossy: bool
    faster: bool  # whether it, or the policy that it was built from, beat the default route
    speedup: float | None  # None where it was not timed against the default route
    speedup_interval: list[float]
    best_ms: float
    times_ms: list[float]  # each of its timings in the verdict
    search_ms: float | None  # and the search's, which was taken at another time
    busy: str | None
    environment: dict[str, str]


class Manifest(TypedDict):
    format: int
    files: EngineFiles
    accuracy: AccuracyRecord
    source: NotRequired[Source]  # in best/ only, as is the next
    study: NotRequired[Tuned]


class TrialRecord(TypedDict, total=False):
    """Also the content of a timing JSON."""

    route: dict[str, str]
    status: Literal["measured", "failed", "timeout", "skipped", "built"]
    wall_s: float
    build_s: float
    accuracy: AccuracyRecord
    timing: TimingRecord
    engine_bytes: int
    memory_bytes: int | None
    fingerprint: str | None
    idle: list[str]
    reason: str
    log_tail: str
    timeout_s: float
    attempts: int  # at a default route, whose failures are never stored


class Confirmation(TypedDict):
    files: EngineFiles
    accuracy: AccuracyRecord


class VerdictRecord(Retimed):
    winner: str
    baseline_ms: float
    best_ms: float
    interval: list[float]
    files: dict[str, EngineFiles]  # of the default route and the winner
    terms: list[object]
    shapes: list[ShapeSpeedup]
    credited: NotRequired[Changes]
    credit: NotRequired[Credit]
    credited_accuracy: NotRequired[AccuracyRecord]


class RebuiltRoute(TypedDict):
    samples: list[float]  # logarithms of its time over the winning engine's
    record: NotRequired[TrialRecord]  # of its first build, where it has no trial


class CreditAnswer(TypedDict):
    credited: Changes
    untested: Changes
    allowed: int  # builds


class Rebuilt(TypedDict):
    """What was built and timed beside one winning engine, to credit its changes."""

    routes: dict[str, RebuiltRoute]  # by id
    builds: int
    answer: CreditAnswer | None  # once nothing but more builds could change it
    drawn: bool  # whether the best of several builds has been sought
    replaced: bool  # whether this engine is such a build, and not the search's


class Disturbed(TypedDict):
    """Says that a trial's timing is marked `busy`, which saves reading every trial."""

    why: str


class LatestVerdicts(TypedDict):
    engines: list[list[str]]  # each one's default route and winner
    key: str


class StoredEntry(TypedDict):
    index: int
    route: dict[str, str]
    round: int
    inherited: bool


class StoredSearch(TypedDict):
    entries: list[StoredEntry]


class StoredRepair(TypedDict):
    changes: dict[str, str]
    builds: int


class Sensitivity(TypedDict):
    operators: Sensitivities


class Lease(TypedDict):
    at: float
    engines: list[str]
