"""Drives a search over the store: what is measured already is never asked for again."""

import math
import time
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from statistics import median

from routetune.errors import ConfigError
from routetune.files import digest
from routetune.search import create_search
from routetune.search.base import Observation, Problem, Search
from routetune.search.closing import timely_round
from routetune.space.constraints import Constraints
from routetune.space.knobs import idle_knobs
from routetune.space.precision import SCREEN
from routetune.space.route import Route
from routetune.space.space import Space
from routetune.study.confirming import is_ready
from routetune.study.documents import StoredEntry
from routetune.study.guide import guide_of
from routetune.study.hints import Hints, offer
from routetune.study.records import Entry, SearchState
from routetune.study.study import Study
from routetune.study.trials import Trial

_SMALLEST_BATCH = 4  # smaller rounds would spend more on planning than they save in builds
_MOST_UNSEEN_PER_JOB = 4  # a search that learns would waste the builds of a longer job
_LONGEST_ROUND = 10_000  # with a budget, a sweep is listed this much at a time


class Planner:
    """`revisited` are the ids of the tried routes that have had a second job already."""

    def __init__(self, study: Study, first: bool, revisited: Collection[str] = ()) -> None:
        self._study, self._revisited = study, revisited
        self._repairing = study.repair is not None and not study.repair.done
        self._judge = study.judge()
        self.trials: dict[Route, Trial] = {}
        if self._repairing:
            self.state = SearchState([Entry(0, study.space.baseline, 1)])
        else:
            self.state = SearchState(self._opening() if first else study.search_state().entries)
        self._look_up(self.state.entries)

    @cached_property
    def search(self) -> Search:
        study, slots = self._study, self._study.request.slots
        settings, space = study.settings, study.space
        conditions = [*settings.constraints, *study.probed.setup.constraints]
        constraints = Constraints(conditions, study.knobs, space)
        if broken := constraints.broken(space.values(space.baseline)):
            raise ConfigError(
                f"The default route breaks the constraint '{broken}'. Every route is compared "
                "with it, so fix a knob in the expression, as in -knob=value, to make it hold."
            )
        if settings.mode != "tuning":
            return create_search("fast", Problem(Space([t for t in space.terms if t.fixed])))

        def allowed(values: dict[str, str]) -> bool:
            route = space.make({name: value for name, value in values.items() if name != SCREEN})
            ruled_out = route != space.baseline and study.policies.forbidden(route.as_dict())
            return constraints(values) and not ruled_out

        per_slot = max(study.workload.per_job, min(self.per_job, _MOST_UNSEEN_PER_JOB))
        guide, operators = guide_of(study), study.workload.operators
        if guide.candidates:
            operators = [*(operators or ()), "QuantizeLinear"]
        problem = Problem(
            space,
            batch=slots * max(-(-_SMALLEST_BATCH // slots), per_slot),
            seed=settings.seed,
            allowed=allowed if conditions or settings.forbid else None,
            min_gain=settings.min_gain,
            repeats=False,  # the verdict times engines again, which needs no build
            idle=idle_knobs((term.knob for term in space.terms), operators),
            guide=guide,
            slots=slots,
        )
        search = create_search(settings.search, problem)
        if not search.learns:
            return search
        # The order of the expression must not change what such a search does.
        terms = [replace(t, values=_in_order(t.values, t.knob.values)) for t in space.terms]
        ordered = Space(sorted(terms, key=lambda term: term.name))
        problem = replace(problem, space=ordered, earlier=self._hints.earlier)
        return create_search(settings.search, problem)

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self._study, self._key)

    @property
    def seconds_a_trial(self) -> float:
        """0 until one has been seen."""
        seen = [t.record["wall_s"] for t in self.trials.values() if "wall_s" in t.record]
        return median(seen) if seen else 0.0

    @property
    def per_job(self) -> int:
        """On a cluster, enough trials to be worth the queue."""
        study = self._study
        if not (study.request.cluster and self.seconds_a_trial):
            return study.workload.per_job
        return max(
            study.workload.per_job, round(study.settings.seconds_per_job / self.seconds_a_trial)
        )

    def pending(self) -> list[Entry]:
        """The routes to build next, after as many rounds as the store can answer."""
        while True:
            if waiting := [entry for entry in self.state.entries if entry.route not in self.trials]:
                return waiting
            # Once an engine has failed on the held-out samples, the few others are no safe guide.
            wary = any(trial.refuted for trial in self.trials.values())
            base = self.search.builds_on(self.history(), wary) if self.trials else None
            if base is not None and (entry := self.awaiting_check(base)):
                return [entry]
            if not self._next_round():
                return []

    def history(self) -> list[Observation]:
        baseline = self._study.space.baseline
        return [
            _observation(t, usable=t.eligible or t.screened or t.route == baseline)
            for entry in self.state.entries
            if (t := self.trials.get(entry.route))
        ]

    def awaiting_check(self, route: Route) -> Entry | None:
        """Its entry, if a job has yet to build its engine again or to confirm it."""
        if route.id in self._revisited or is_ready(self._study, self._judge, route):
            return None
        return next(entry for entry in self.state.entries if entry.route == route)

    def cut_short(self) -> bool:
        """Whether the search would go on if budget.builds let it."""
        if self._remaining() != 0:
            return False
        return bool(self.search.propose(self.history(), 2 * self.search.problem.batch))

    def save(self, ended: bool) -> None:
        if self._repairing:
            return
        offer(self._study, self.history())
        if self.search.learns:
            self._hints.save(ended)
            rows = [
                StoredEntry(
                    index=e.index, route=e.route.as_dict(), round=e.round, inherited=e.inherited
                )
                for e in self.state.entries
            ]
            self._study.store.searches.write(self._key, {"entries": rows})

    def _remaining(self) -> int | None:
        if (builds := self._study.settings.budget.builds) is None:
            return None
        left = builds - (self._study.repair.builds if self._study.repair else 0)
        return max(0, int(max(left, 1)) - self.state.spent)

    def _next_round(self) -> bool:
        budget, state, baseline = (
            self._study.settings.budget,
            self.state,
            self._study.space.baseline,
        )
        remaining = self._remaining()
        if remaining == 0:
            return False
        if not self.search.learns and (remaining or budget.seconds):
            remaining = min(remaining or _LONGEST_ROUND, _LONGEST_ROUND)
        routes = timely_round(self.search, self.history(), remaining, self._turns())
        if baseline not in self.trials and baseline not in routes:
            routes = [baseline, *routes][:remaining]
        first, number = len(state.entries), state.rounds + 1
        added = [
            Entry(self.search.index(route, first + place), route, number)
            for place, route in enumerate(routes)
        ]
        state.entries += added
        self._look_up(added)
        return bool(added)

    def _turns(self) -> float:
        """How many trials in a row fit in what is left of budget.seconds. A sweep ignores that."""
        seconds = self._study.settings.budget.seconds
        if not (self.search.learns and seconds and self.seconds_a_trial):
            return math.inf
        return (self._study.request.started + seconds - time.time()) / self.seconds_a_trial

    def _opening(self) -> list[Entry]:
        """A sweep starts again, since it retraces its steps. A search that learns carries on."""
        study = self._study
        if not self.search.learns or study.request.redo_trials:
            return []
        stored = study.store.searches.read(self._key) or {"entries": []}
        entries = [
            Entry(row["index"], Route.of(row["route"]), row["round"], row["inherited"])
            for row in stored["entries"]
        ]
        room = study.settings.budget.builds or len(entries)
        spent = [entry for entry in entries if not entry.inherited]
        unpaid = {e.route for e in spent[room:] if self._judge.trial(e.route.id) is None}
        entries = [entry for entry in entries if entry.route not in unpaid]
        listed = {entry.route.id for entry in entries}
        others = (self._judge.trial(id) for id in study.store.trials.names() if id not in listed)
        found = [trial.route for trial in others if trial and study.space.contains(trial.route)]
        found = [route for route in found if self.search.problem.allows(route)]
        found.sort(key=lambda route: (len(study.space.changes(route)), route.id))
        entries += [Entry(0, route, 0, inherited=True) for route in found]
        return [replace(entry, index=index) for index, entry in enumerate(entries)]

    def _look_up(self, entries: list[Entry]) -> None:
        for entry in entries:
            if not self._study.must_redo(entry.route) and (
                trial := self._judge.trial(entry.route.id)
            ):
                self.trials[entry.route] = trial

    @property
    def _key(self) -> str:
        settings = self._study.settings
        terms = {term.name: [term.fixed, *sorted(term.values)] for term in self._study.space.terms}
        return digest([settings.search, settings.seed, sorted(settings.constraints), terms])


def _observation(trial: Trial, usable: bool) -> Observation:
    seconds, idle = trial.record.get("wall_s", 0), frozenset(trial.record.get("idle", ()))
    if not usable:
        return Observation(trial.route, None, seconds=seconds, barred_ms=trial.time_ms)
    timed = trial.time_ms, trial.noise, trial.fingerprint, trial.drift
    return Observation(trial.route, *timed, seconds, idle)


def _in_order(values: tuple[str, ...], listed: tuple[str, ...] | None) -> tuple[str, ...]:
    """As the database lists them, or else by size."""
    rank = {value: place for place, value in enumerate(listed or ())}
    return tuple(sorted(values, key=lambda value: (rank.get(value, -1), len(value), value)))
