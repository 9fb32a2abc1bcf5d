"""Runs a search against a Python function."""

import math
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from numbers import Real
from statistics import median
from time import monotonic
from typing import Any

from routetune.errors import ConfigError
from routetune.search import create_search
from routetune.search.base import Earlier, Effect, Observation, Problem, Search
from routetune.space.route import Route
from routetune.space.space import Space


@dataclass(frozen=True)
class Result:
    best: dict[str, str]  # the value of every knob in the expression
    best_ms: float | None  # the median of its measurements; None where nothing worked
    trials: list[tuple[dict[str, str], float | None]]  # each call of `measure`, in order
    effects: list[Effect]  # the changes, the best first; empty for a search with no model


def optimize(
    space: Space,
    measure: Callable[[dict[str, str]], float | None],
    search: str | Search | Callable[[Problem], Search] = "auto",
    budget: int | None = None,
    batch: int = 8,
    seed: int = 0,
    allowed: Callable[[dict[str, str]], bool] | None = None,
    min_gain: float | None = None,
    start_from: Iterable[Result] = (),
) -> Result:
    """Finds the fastest route of a space.

    `measure` takes the value of every knob and gives milliseconds, or None for a failure.
    `search` is a name, a subclass of Search, an instance of one, or a function of a Problem.
    `budget` caps its calls, repeats included. `batch` is the most routes proposed before any of
    their times are known. `allowed` rules routes out without a call. `min_gain` is the least
    gain that counts, as a fraction; left out, a gain must be beyond the noise. The sweeps
    repeat no route, so with under 20 single changes they cannot see noise and take any gain.
    `start_from` has the results of earlier calls, the oldest first, which guide `auto`.
    """
    batch, seed = _whole("batch", batch, 1), _whole("seed", seed, -math.inf)
    budget = None if budget is None else _whole("budget", budget, 1)
    if min_gain is not None and not 0 <= min_gain < 1:
        raise ConfigError(f"min_gain is a fraction from 0 up to 1, not {min_gain}.")
    earlier = _earlier(start_from, space)
    chosen = searcher(search, Problem(space, batch, seed, allowed, min_gain, earlier=earlier))
    history: list[Observation] = []
    while len(history) != budget:
        remaining = None if budget is None else budget - len(history)
        if not (routes := chosen.next_round(history, remaining)):
            break
        for route in routes:
            began, time_ms = monotonic(), _time(measure(space.values(route)))
            # In whole seconds, so that a quick function gets the same routes in every run.
            history.append(Observation(route, time_ms, seconds=int(monotonic() - began)))
    if not history and allowed is None:
        raise ConfigError(f"The search {type(chosen).__name__} proposed no route.")
    if not history:
        raise ConfigError("`allowed` ruled out the default route and all others that were drawn.")
    best = chosen.best(history)
    times = [seen.time_ms for seen in history if seen.route == best and seen.time_ms]
    return Result(
        best=space.values(best),
        best_ms=median(times) if times else None,
        trials=[(space.values(seen.route), seen.time_ms) for seen in history],
        effects=chosen.effects(history),
    )


def searcher(search: object, problem: Problem) -> Search:
    """The search that `optimize` was given, set to a problem."""
    if isinstance(search, str):
        return create_search(search, problem)
    made = getattr(search, "create", search)(problem) if callable(search) else search
    if not isinstance(made, Search):
        raise ConfigError(f"search takes a name or a Search, not {made!r}.")
    if not hasattr(made, "problem"):  # its __init__ takes only settings of its own
        Search.__init__(made := copy(made), problem)
    elif made is search and problem not in (made.problem, Problem(made.space)):
        raise ConfigError("search was made for another Problem than this. Pass its class instead.")
    return made


def _earlier(results: object, space: Space) -> tuple[Earlier, ...]:
    listed: list[Any] = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(result, Result) for result in listed):
        raise ConfigError(
            f"start_from takes a list of what optimize returned, not {results!r:.80}."
        )
    studies, here = [], space.values(space.baseline)
    for trials in (result.trials for result in listed if result.trials):
        # Most searches begin with the default route, which is all that tells of other knobs.
        defaults = {name: here.get(name, value) for name, value in trials[0][0].items()}
        routes = [Route(frozenset(values.items() - defaults.items())) for values, _ in trials]
        history = [Observation(route, ms) for route, (_, ms) in zip(routes, trials, strict=True)]
        studies.append(Earlier(defaults, history))
    return tuple(studies)


def _whole(name: str, value: float, least: float) -> int:
    if not isinstance(value, Real) or value % 1 != 0 or value < least:
        bound = f" of at least {least}" if least > 0 else ""
        raise ConfigError(f"{name} must be a whole number{bound}, not {value!r}.")
    return int(value)


def _time(measured: float | None) -> float | None:
    """As in trtexec, only a finite time above zero is a success."""
    return float(measured) if measured is not None and 0 < measured < math.inf else None
