"""What is published of a study. The manual explains each field."""

from typing import NotRequired, TypedDict

from routetune.measure.records import ShapeSpeedup

Changes = dict[str, str]


class Bound(TypedDict):
    of: str
    most: float


class Evidence(TypedDict):
    metric: str
    loss: float | None
    threshold: float | None
    unchecked: list[str]
    samples: int | None
    generated: bool
    held_out: int
    lossy: bool
    scores: list[float] | None
    bound: Bound | None
    confidence: float | None


class BestSoFar(TypedDict):
    route: str
    changes: Changes
    time_ms: float | None
    engine: str
    in_words: NotRequired[str]


class Repaired(TypedDict):
    reason: str
    changes: Changes


class Retimed(TypedDict):
    race_ms: dict[str, list[float]]
    duel_ms: dict[str, list[float]]
    other_processes: int
    throttled_samples: int
    busy: NotRequired[str | None]  # what disturbed the timings, if that outlasted the wait
    withheld: NotRequired[list[str]]  # ids of the routes whose gain may have been the load's doing


class Credit(TypedDict):
    speedup: float  # that a new build of the credited changes can be expected to give
    luck: float | None  # the factor of the engine's speedup that a new build would not repeat
    build_spread: float | None
    builds: int
    replaced: bool  # whether the engine is a later build than the search's
    untested: Changes
    unfinished: str | None


class Forgone(TypedDict):
    """The fastest route that beat the winner in the search, but may not win."""

    changes: Changes
    speedup: float
    status: str
    reason: str
    loss: float | None
    routes: int  # how many there are like it
    in_words: NotRequired[str]


class EffectRow(TypedDict):
    knob: str
    value: str
    ratio: float
    low: float
    high: float


class Summary(TypedDict):
    name: str
    backend: str
    verdict: str
    best_route: str
    changes: Changes
    fixed: Changes
    baseline_ms: float
    best_ms: float
    speedup: float
    speedup_interval: list[float]
    builds: int
    inherited: int
    engine: str
    mode: str
    policy: str | None
    search: str
    objective: str
    statuses: dict[str, int]
    unfinished: str | None
    best_so_far: BestSoFar | None
    accuracy: Evidence
    repair: Repaired | None
    confirmation: Retimed | None
    shapes: list[ShapeSpeedup]
    notes: list[str]
    effects: list[EffectRow]
    environment: dict[str, str]
    credited: NotRequired[Changes]  # earlier releases have none of these
    credit: NotRequired[Credit | None]
    forgone: NotRequired[Forgone | None]
    busy_trials: NotRequired[int]
    in_words: NotRequired[list[str]]  # what the winner does
    precision_needs: NotRequired[list[str]]  # the settings that keep a lower one from being tried


class Row(TypedDict):
    """A trial. All but `eligible` are the columns of the table, in their order."""

    study: str
    index: int
    route: str
    status: str
    time_ms: float | None
    reason: str
    changes: Changes
    round: int
    loss: float | None
    median_ms: float | None
    mean_ms: float | None
    p90_ms: float | None
    p99_ms: float | None
    noise: float | None
    build_s: float | None
    timing_s: float | None
    engine_bytes: int | None
    memory_bytes: int | None
    route_id: str
    same_as: str | None
    format: int
    eligible: bool  # whether it may win


class Snippet(TypedDict):
    """The lines that load an engine, and a sentence about them."""

    code: str
    note: str


class Findings(TypedDict):
    study: Summary
    trials: list[Row]
    loading: Snippet


class Failure(TypedDict):
    name: str
    error: str


class Entrant(TypedDict):
    study: str
    backend: str
    engine: str
    time_ms: float
    speedup: float  # over the first entrant's default route
    speedup_interval: list[float]


class Contest(TypedDict):
    """The winners of several back ends, timed against each other."""

    name: str
    winner: str | None  # an entrant's study, unless the machine was `busy`
    busy: str | None
    entrants: list[Entrant]
