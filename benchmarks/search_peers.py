"""Other tuners, on the same problems. Each sees every time before it picks its next route."""

import random
import warnings
from contextlib import suppress
from itertools import product
from types import SimpleNamespace

import numpy as np
import optuna
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.searchspace import Searchspace

from benchmarks.search_problems import Landscape, Values

Trials = list[tuple[Values, float | None]]

_MOST_FREE_TRIES = 20  # for each build; a route that breaks a constraint costs no build


def tpe(problem: Landscape, seed: int, budget: int) -> Trials:
    """Optuna's default sampler, with the default route first.

    Every knob is categorical: on the recorded spaces that does far better than ordered numbers.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    terms, measure, trials = problem.space.terms, problem.measure(seed), []
    study.enqueue_trial({term.name: term.baseline for term in terms})
    for _ in range(_MOST_FREE_TRIES * budget):
        trial = study.ask()
        values = {term.name: trial.suggest_categorical(term.name, term.values) for term in terms}
        ms = None
        if problem.allowed is None or problem.allowed(values):
            trials.append((values, ms := measure(values)))
        study.tell(trial, float("inf") if ms is None else ms)
        if len(trials) == budget:
            break
    return trials


def kernel_tuner(strategy: str, problem: Landscape, seed: int, budget: int) -> Trials:
    """It lists the whole space first, so it takes only the recorded problems."""
    random.seed(seed)
    np.random.seed(seed)
    knobs = {
        term.name: [int(value) if value.isdigit() else value for value in term.values]
        for term in problem.space.terms
    }
    rows = (dict(zip(knobs, row, strict=True)) for row in product(*knobs.values()))
    listed = dict(enumerate(row for row in rows if problem.allowed(_as_text(row))))
    space = Searchspace(None, None, None, from_cache={"tune_params": knobs, "cache": listed})
    options = Options(
        tune_params=knobs,
        strategy_options=Options(max_fevals=budget),
        budget=util.TuningBudget(max_fevals=budget),
        objective=["time"],
        objective_higher_is_better=[False],
        restrictions=None,
        verbose=False,
    )
    runner = _Runner(list(knobs), problem.measure(seed))
    with warnings.catch_warnings(action="ignore"), suppress(util.StopCriterionReached):
        strategy_map[strategy].tune(space, runner, options)
    return list(runner.trials.values())


class _Runner:
    """Stands where Kernel Tuner compiles and times. As with its cache, a repeat is free."""

    dev = SimpleNamespace(max_threads=2**31)

    def __init__(self, names: list[str], measure) -> None:
        self._names, self._measure = names, measure
        self.trials: dict[tuple, tuple[Values, float | None]] = {}

    def add_strategy_time(self, _seconds: float) -> None:
        """Only builds are counted."""

    def run(self, rows, options) -> list[dict | None]:
        return [self._result(tuple(row), options.budget) for row in rows]

    def _result(self, row: tuple, budget: util.TuningBudget) -> dict | None:
        result = dict(zip(self._names, row, strict=True))
        if row not in self.trials:
            if budget.is_done():
                return None
            budget.add_evaluations()
            self.trials[row] = _as_text(result), self._measure(_as_text(result))
        ms = self.trials[row][1]
        return result | ({"time": ms} if ms else {"__error__": util.RuntimeFailedConfig()})


def _as_text(row: dict) -> Values:
    return {name: str(value) for name, value in row.items()}
