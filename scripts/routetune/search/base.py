"""What a search is: a pure, seeded function from the trials so far to the next routes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from routetune.errors import ConfigError
from routetune.space.route import Route, spell
from routetune.space.space import Space


@dataclass(frozen=True)
class Observation:
    """One measurement of one route."""

    route: Route
    time_ms: float | None  # None: it failed, or broke the accuracy limit or another limit
    noise: float | None = None  # the relative standard error of time_ms, where it was measured
    fingerprint: str | None = None  # equal for routes known to give the same engine
    drift: float = 0.0  # the log of the default's time beside this route over its usual time
    seconds: float = 0.0  # that the whole trial took
    idle: frozenset[str] = frozenset()  # knobs that the builder says found nothing to do in it
    barred_ms: float | None = None  # its time, where it ran but broke a limit


History = Sequence[Observation]


@dataclass(frozen=True, eq=False)
class Earlier:
    """Another study. Its trials are hints, and never measurements of this one."""

    defaults: Mapping[str, str]  # the values of its default route
    history: History  # whose routes have only what differs from those


@dataclass(frozen=True)
class Effect:
    """What one change does to the time: a ratio below 1 is a gain."""

    knob: str
    value: str
    ratio: float
    low: float  # low and high bound a 95% interval
    high: float


@dataclass(frozen=True)
class Guide:
    """What is known of a model beyond its knobs."""

    candidates: Sequence[Sequence[Mapping[str, str]]] = ()  # lists of precisions, fastest first
    steered: frozenset[str] = frozenset()  # the knobs that are left to the candidates
    part: int | None = None  # one that can stand in for the whole model


@dataclass(frozen=True)
class Problem:
    """All that a search knows before the first trial."""

    space: Space
    batch: int = 8  # routes in a round, for a search that has the choice
    seed: int = 0
    allowed: Callable[[dict[str, str]], bool] | None = None
    min_gain: float | None = None  # None: a gain counts where it is beyond the noise
    repeats: bool = True  # whether a route may be proposed again
    idle: frozenset[str] = frozenset()  # knobs for things that the model does not contain
    inert: frozenset[str] = frozenset()  # knobs that the builder says found nothing to do
    guide: Guide = Guide()
    earlier: tuple[Earlier, ...] = ()  # the oldest first
    slots: int = 1  # routes that are built side by side, so that fewer take just as long

    def allows(self, route: Route) -> bool:
        return self.allowed is None or self.allowed(self.space.values(route))


class Search(ABC):
    # A search that learns can use any trial of its space, whichever search made it.
    learns: ClassVar[bool] = False
    # Whether it follows `Problem.guide`. Only then is precision tried unasked, and a sensitivity
    # analysis run for it.
    uses_guide: ClassVar[bool] = False
    one_round: ClassVar[bool] = False  # whether its first round lists every route that it will try

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.space = problem.space

    @classmethod
    def create(cls, problem: Problem) -> "Search":
        """The search for a problem, which may be of another class."""
        return cls(problem)

    @classmethod
    def index_limit(cls, space: Space) -> int | None:
        """A number above each index that it gives, where it stops far short of the whole space."""
        return None

    @abstractmethod
    def propose(self, history: History, remaining: int | None) -> list[Route]:
        """The next round, within the builds that remain. An empty one ends the search."""

    def next_round(self, history: History, remaining: int | None) -> list[Route]:
        """What `propose` gives, held to the rules, since a search may be anybody's."""
        routes, name = list(self.propose(history, remaining))[:remaining], type(self).__name__
        for route in routes:
            if not isinstance(route, Route):
                raise ConfigError(f"The search {name} proposed {route!r}, not a Route.")
            if route != self.space.baseline and not self.problem.allows(route):
                raise ConfigError(
                    f"The search {name} proposed {spell(route.as_dict())}, which is ruled out. "
                    "It must ask problem.allows."
                )
        return routes

    @abstractmethod
    def best(self, history: History) -> Route:
        """A measured route that is faster beyond noise, or else the baseline."""

    def builds_on(self, history: History, wary: bool) -> Route | None:
        """A route that the next rounds take for accurate, and so should be checked in full first.

        If `wary`, a trial's own check has proved too weak, and any that steers counts.
        """
        return None

    def effects(self, history: History) -> list[Effect]:
        """The estimated effect of each change, the best first, if the search has a model."""
        return []

    def index(self, route: Route, position: int) -> int:
        """The public index of the route that was proposed at a position."""
        return position
