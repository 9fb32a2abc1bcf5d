"""The one interface that every back end has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from routetune.backends.triton import Delivered, Serving
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.space.knobs import KnobDatabase, KnobEntry
from routetune.space.precision import Sensitivities

MANIFEST = "manifest.json"  # the store adds it to an engine's folder
PORTABLE = "portable"  # an engine's folder for use on other devices, which is no part of its size
# In an engine's folder, and no part of its size: what makes a later build choose the same kernels.
TIMING_CACHE = "timing.cache"


@dataclass(frozen=True)
class Workload:
    """What is tuned. It is worked out once a run, on a machine that may have no device."""

    identity: Json  # digests and settings: all that can change a trial's result, and no more
    files: list[str]  # the user's files that were read for it
    algorithm: str
    threshold: float | None
    lossy: bool = False  # whether knobs that trade accuracy may be swept unasked
    operators: list[str] | None = None  # None where the model is not known
    details: Json = field(default_factory=dict)  # the back end's own
    layout: Json | None = None  # the model's parts, as `space.precision.Layout` reads them
    per_job: int = 1  # trials that are cheap enough to share a job, and so a round
    one_process: bool = False  # whether a job's trials share a process, and what it has loaded
    samples: int = 0  # the user's own that a winner is checked on. 0 if generated or unknown.
    confirms: bool = False  # whether an engine must pass `Backend.confirm` before it can win
    own_check: bool = False  # whether outputs are checked here, and not by another program
    outputs: list[str] | None = None  # to have losses, where the check may leave some out
    # The shares of its multiplications with and without a precision knob.
    reach: dict[str, float] = field(default_factory=dict)
    timing_cache: str | None = None  # the file that a policy's own build left, if one is applied
    shapes: Json = field(default_factory=dict)  # each input's "min", "opt" and "max", if known
    rechecks: bool = False  # whether `Backend.confirm` can check any engine, on any samples
    delivered: str | None = None  # an engine's folder that is to be loaded as its users would


@dataclass(frozen=True)
class Identity:
    """What a device and its libraries say of themselves."""

    environment: dict[str, str]  # "device", and each library's version
    knobs: KnobDatabase  # in the format of trtexec --helpBuildRoute


@dataclass(frozen=True)
class Setup:
    """What follows from a workload and a device together."""

    # For each output, the relative distance from the reference that rounding explains.
    floors: dict[str, float] = field(default_factory=dict)
    ceilings: dict[str, float] = field(default_factory=dict)  # and that the default may be at
    labels: list[str] = field(default_factory=list)  # the outputs that the weights have a say in
    repairable: bool = True  # whether another route may work where the default does not
    against_default: bool = False  # whether the default route's outputs are the reference
    knobs: list[KnobEntry] = field(default_factory=list)  # the workload's own
    whole: list[str] = field(default_factory=list)  # knobs that rewrite the whole model's graph
    constraints: list[str] = field(default_factory=list)  # as in the config; they need no trial
    notes: list[str] = field(default_factory=list)  # sentences for the console and the log


@dataclass(frozen=True)
class TrialSpec:
    """One trial to carry out."""

    route: dict[str, str]  # only the values that differ from the defaults
    spelling: str  # every knob of the expression, as trtexec writes them
    folder: Path  # empty; all that is left in it is the engine
    default: Path | None  # the default route's engine, or None where this is that route
    known_timing: Callable[[str], TimingRecord | None]  # of an engine with this fingerprint
    built: bool = False  # whether `build_ahead` has left the engine in the folder


@dataclass(frozen=True)
class Outcome:
    accuracy: AccuracyRecord
    timing: TimingRecord
    build_s: float
    memory_bytes: int | None = None
    fingerprint: str | None = None
    idle: list[str] = field(default_factory=list)  # knobs that found nothing to do in this build


class Backend(ABC):
    """Each method but `prepare` and `for_triton` runs in a process of its own, which has a device
    to itself. Only where the workload asks for `one_process` is `trial` called again on the same
    object.

    They raise RouteError where a route is at fault, MachineError where the machine is, and
    ConfigError where the user's settings are.
    """

    engine_file: ClassVar[str]  # the main file in an engine's folder
    beside_engine: ClassVar[tuple[str, ...]] = ()  # patterns of all else that may be in it
    builds_vary: ClassVar[bool] = False  # whether two builds of one route may differ in speed

    def __init__(self, settings: Settings, scratch: Path, workload: Workload | None = None) -> None:
        self.settings = settings
        self.scratch = scratch  # shared by a run's jobs, and removed after it
        self._workload = workload

    @property
    def workload(self) -> Workload:
        assert self._workload is not None, "only prepare and identify work without a workload"
        return self._workload

    @abstractmethod
    def prepare(self) -> Workload:
        """Reads and checks the user's files."""

    @abstractmethod
    def identify(self) -> Identity:
        """Asks the device. It needs no workload."""

    def environment(self) -> dict[str, str]:
        """As much of the identity's environment as is cheap to check before every trial."""
        return self.identify().environment

    def set_up(self, kept: Path) -> Setup:
        """Puts what all trials share, such as references, in a folder that outlives the run."""
        return Setup()

    def sensitivity(self, kept: Path) -> Sensitivities:
        """What lower precision does at each operator, as `space.precision.Layout` takes them."""
        return {}

    def build_ahead(self, spec: TrialSpec, kept: Path) -> Outcome | None:
        """Does as much of a trial as it can before the default route's engine exists.

        It gives an outcome if that is all of it. Otherwise `trial` follows, in another process.
        """
        return None

    @abstractmethod
    def trial(self, spec: TrialSpec, kept: Path) -> Outcome:
        """Builds one engine, checks it and times it."""

    def confirm(
        self, engine: Path, default: Path, kept: Path, hopeless: Callable[[AccuracyRecord], bool]
    ) -> AccuracyRecord:
        """Checks an engine on every sample, or until what is known so far is `hopeless`."""
        raise NotImplementedError("only a workload that `confirms` or `rechecks` is asked")

    def substitution(self, engine: Path) -> str | None:
        """A sentence, if a delivered engine's loader runs something else here than was measured."""
        return None

    @abstractmethod
    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        """Loads and times engines afresh, one after another."""

    def for_triton(self, engine: Delivered) -> list[Serving]:
        """The ways in which Triton Inference Server can serve an engine, the best first.

        It runs in the command's own process, on a machine that may have no device.
        """
        raise ConfigError(f"The {self.settings.backend} back end has no export for Triton.")
