"""trtexec's searches that take one round: `fast` and `full`."""

import math
from collections.abc import Iterable
from itertools import islice
from statistics import NormalDist, median

from routetune.errors import ConfigError
from routetune.search.base import History, Observation, Problem, Search
from routetune.space.route import Route
from routetune.space.space import Space

MOST_ROUTES = 100_000  # in a plan with no budget
_MOST_RULED_OUT = 200_000
# From this many single changes up, most are inert and their spread shows the noise...
_ENOUGH_FOR_SPREAD = 20
# ...unless it is so wide that the knobs themselves must be behind it.
_WIDEST_NOISE = 0.05
_MAD_TO_SIGMA = 1.4826


class Sweep(Search):
    """A search that walks a fixed list of routes, and measures each one once."""

    def best(self, history: History) -> Route:
        works = [seen for seen in history if seen.time_ms is not None]
        if any(seen.route == self.space.baseline for seen in works):
            works = faster(self.problem, history, false_alarms=0.02)
        if not works:
            return self.space.baseline
        return min(works, key=lambda seen: (seen.time_ms, len(seen.route.changes))).route

    def untried(
        self, routes: Iterable[Route], count: int, history: History, remaining: int | None
    ) -> list[Route]:
        """The first of `count` routes that are allowed and have not been measured."""
        if remaining is None and count > MOST_ROUTES:
            raise ConfigError(
                f"This search plans {count:,} routes, and the most without a budget is "
                f"{MOST_ROUTES:,}. Set budget.builds, vary fewer knobs, or use search: auto."
            )
        tried = {seen.route for seen in history}
        return list(islice(self._allowed(r for r in routes if r not in tried), remaining))

    def _allowed(self, routes: Iterable[Route]) -> Iterable[Route]:
        ruled_out = 0
        for route in routes:
            if self.problem.allows(route):
                yield route
            elif (ruled_out := ruled_out + 1) > _MOST_RULED_OUT:
                raise ConfigError(
                    f"The constraints ruled out over {_MOST_RULED_OUT:,} routes of this search. "
                    "Vary fewer knobs, or use search: auto."
                )


class Fast(Sweep):
    one_round = True

    @classmethod
    def index_limit(cls, space: Space) -> int | None:
        return space.count("fast") if cls.one_round else None

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        space = self.space
        return self.untried(space.one_at_a_time(), space.count("fast"), history, remaining)


class Full(Sweep):
    one_round = True

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        space = self.space
        routes = self.untried(
            space.combinations(space.terms), space.count("full"), history, remaining
        )
        # Where the budget cuts the list short, the route that all are compared with must stay.
        if len(routes) == remaining and space.full_index(space.baseline) is not None:
            missing = self.untried([space.baseline], 1, history, None)
            if missing and space.baseline not in routes:
                routes[-1:] = missing
        return routes

    def index(self, route: Route, position: int) -> int:
        index = self.space.full_index(route)
        return self.space.count("full") if index is None else index


def faster(problem: Problem, history: History, false_alarms: float) -> list[Observation]:
    """The trials that beat the baseline, of which about `false_alarms` do so by luck alone."""
    space = problem.space
    baseline = next((seen for seen in history if seen.route == space.baseline), None)
    if baseline is None or baseline.time_ms is None:
        return []
    times = [(seen, seen.time_ms) for seen in history if seen.time_ms and seen is not baseline]
    if problem.min_gain is not None:
        return [seen for seen, ms in times if ms * (1 + problem.min_gain) < baseline.time_ms]

    centre, noise = baseline.time_ms, baseline.noise or 0.0
    singles = [ms for seen, ms in times if len(space.changes(seen.route)) == 1]
    if baseline.noise is None and len(singles) >= _ENOUGH_FOR_SPREAD:
        middle = median(singles)
        spread = _MAD_TO_SIGMA * median(abs(math.log(ms / middle)) for ms in singles)
        if spread <= _WIDEST_NOISE:
            noise = spread
            if abs(math.log(middle / centre)) <= 3 * spread:
                centre = middle  # many timings of the same speed are better than one
    sigmas = max(2.0, -NormalDist().inv_cdf(false_alarms / (len(times) + 2)))
    return [
        seen for seen, ms in times if math.log(centre / ms) > sigmas * max(noise, seen.noise or 0)
    ]
