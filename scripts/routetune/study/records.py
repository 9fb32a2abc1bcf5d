"""What one rule hands to the next."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NotRequired, TypedDict

from routetune.backends.base import Setup, Workload
from routetune.config import Settings
from routetune.execution.pools import Pool
from routetune.files import Json, Stamps
from routetune.report.records import Contest, Row, Snippet, Summary
from routetune.search.base import Effect
from routetune.space.knobs import KnobDatabase
from routetune.space.precision import Sensitivities
from routetune.space.route import Route


@dataclass(frozen=True)
class Request:
    """One study of the config, and how this run of Snakemake wants it done."""

    config: Json
    pool: Pool
    home: str  # the folder of its result files
    digest: str = ""  # of the config, and of the versions of all that carries it out
    token: str = ""  # of this run of Snakemake
    started: float = field(default_factory=time.time)
    studies: int = 1  # in the whole run
    cluster: bool = False
    needs_gpu: bool = False
    pool_number: int = 0
    slots: int = 1  # the devices that its search plans for
    job_threads: int = 1
    indices: list[int] = field(default_factory=list)  # of the trials asked for, if that is all
    retry_failures: bool = False  # --forceall
    redo_trials: bool = False  # -R trial
    redo_verdict: bool = False  # either of those, or -R verdict

    @property
    def name(self) -> str:
        return str(self.config["name"])

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.config)


class Source(TypedDict):
    """The model that an engine was made from."""

    model: str
    places: list[str]  # digests of the ways to spell its path
    content: NotRequired[str]
    digest: NotRequired[str]  # of the ONNX files that were tuned, wherever they came from


@dataclass(frozen=True)
class Prepared:
    workload: Workload
    expression: str | None
    knob_text: str | None  # of knob_file
    policy: Any  # the one to apply, as it was read
    source: Source
    stamps: Stamps  # of the user's files that were read
    listing: str  # a digest of what the folders and globs of samples held
    implementation: str  # of the back end
    engine_file: str
    beside_engine: list[str]
    scratch: list[str]  # what later jobs need in the scratch folder. All else there is a cache.
    builds_vary: bool = False


# Snakemake skips a job whose inputs have the checksums that they once had, even where its own
# output is gone. So each checkpoint's output has the time at which it was made.


@dataclass(frozen=True)
class Probed:
    identity: str
    environment: dict[str, str]
    knobs: KnobDatabase  # the device's and the workload's
    expression: str
    steered: list[str]  # the precision knobs that are left to routetune
    setup: Setup
    sensitivity: Sensitivities = field(default_factory=dict)
    made: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Entry:
    """A route, at its place in the search."""

    index: int
    route: Route
    round: int
    inherited: bool = False  # another search made it, so it is no part of this one's budget


@dataclass(frozen=True)
class Job:
    entries: list[Entry]  # carried out in turn. The job goes by the first.
    again: bool  # whether the first has had a job before, or was in the store
    seconds: float  # expected, or 0


@dataclass(frozen=True)
class Plan:
    """One wave of jobs. An empty one ends the search."""

    jobs: list[Job]
    planned: int  # routes in the search so far
    settled_below: int  # the lowest index that has no result yet
    revisited: list[str]  # ids of the measured routes that have had a second job
    made: float = field(default_factory=time.time)

    @cached_property
    def job_of(self) -> dict[str, Job]:
        return {job.entries[0].route.id: job for job in self.jobs}


@dataclass
class SearchState:
    entries: list[Entry] = field(default_factory=list)  # in the order proposed
    ended: bool = False
    cut_short: bool = False  # by budget.builds
    effects: list[Effect] = field(default_factory=list)

    @property
    def spent(self) -> int:
        return sum(not entry.inherited for entry in self.entries)

    @property
    def rounds(self) -> int:
        return max((entry.round for entry in self.entries), default=0)


@dataclass(frozen=True)
class Repair:
    """What has to change in a default route that does not work."""

    changes: dict[str, str]
    builds: int
    reason: str
    done: bool


@dataclass(frozen=True)
class Published:
    """A study's part of the summary and the table, and what shows that it still holds."""

    study: Summary
    trials: list[Row]
    loading: Snippet
    request_digest: str | None = None  # None where there is work left
    stamps: Stamps = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Contested:
    contest: Contest
    published: dict[str, str]  # the digests of its entrants' records


@dataclass(frozen=True)
class Gathered:
    studies: list[str]  # none if any has failed
    digests: dict[str, str]  # of the summary, the table and the page
