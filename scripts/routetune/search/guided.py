"""`auto` where more is known of a model: it settles precision first, and screens on a part."""

import math
from collections.abc import Mapping
from dataclasses import replace

from routetune.search.auto import Auto
from routetune.search.base import Effect, History, Observation, Search
from routetune.space.expression import Term
from routetune.space.knobs import Knob
from routetune.space.precision import SCREEN
from routetune.space.route import Route
from routetune.space.space import Space

_CONFIRMATIONS = 3  # builds of the whole model that are kept back from screening
_WORTH_SCREENING = 12  # changes to try, and builds to try them with
_FUTILE = 2  # candidates that are no faster than the default, after which their list is given up
_PROMISING = 0.98  # the estimated ratio of time at which a single change is confirmed


class Guided(Search):
    """Each stage is a function of the history, and the first that has routes proposes them."""

    learns = True

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        if candidates := self._bisect(history):
            return candidates[:remaining]
        whole = self._around_base(history)
        part = self._on_part(whole, history, remaining)
        if part is None:
            return whole.propose(_within(whole, history), remaining)
        left = None if remaining is None else remaining - _CONFIRMATIONS
        if (left is None or left > 0) and (tests := part.propose(_within(part, history), left)):
            return tests
        return self._confirm(whole, part, history)[:remaining]

    def best(self, history: History) -> Route:
        """Stages build few routes of the whole model, so a verdict must still confirm this."""
        times = {s.route: s.time_ms for s in history if s.time_ms and self.space.contains(s.route)}
        return min(times, key=times.__getitem__, default=self.space.baseline)

    def builds_on(self, history: History, wary: bool) -> Route | None:
        base = self._base(history)
        return base if base != self.space.baseline and (wary or not self._bisect(history)) else None

    def effects(self, history: History) -> list[Effect]:
        whole = self._around_base(history)
        stage = self._on_part(whole, history, remaining=0) or whole
        return stage.effects(_within(stage, history))

    def _candidates(self) -> list[list[Route]]:
        lists = (map(self.space.make, listed) for listed in self.problem.guide.candidates)
        return [list(filter(self.problem.allows, routes)) for routes in lists]

    def _bisect(self, history: History) -> list[Route]:
        """Narrows each list of precision candidates down to the first one that passes."""
        passed = {seen.route: seen.time_ms is not None for seen in history}
        lists, routes = self._candidates(), []
        times = {seen.route: ms for seen in history if (ms := seen.time_ms or seen.barred_ms)}
        for listed in lists:
            timed = [times[route] for route in listed if route in times]
            # The others lower fewer operators, so they have no gain to find either.
            if len(timed) >= _FUTILE and min(timed) >= times.get(self.space.baseline, math.inf):
                continue
            high = next((at for at, route in enumerate(listed) if passed.get(route)), len(listed))
            low = max((at + 1 for at in range(high) if listed[at] in passed), default=0)
            ways = max(1, self.problem.batch // (2 * len(lists))) + 1
            places = [low + (high - low) * way // ways for way in range(1, ways)]
            if low == 0:  # the fastest candidate, which often settles it
                places = [0, *places[1:]] if high == len(listed) else [0, *places]
            routes += [listed[at] for at in places if at < high]
        return list(dict.fromkeys(routes))

    def _base(self, history: History) -> Route:
        candidates = {self.space.baseline}.union(*self._candidates())
        times = {s.route: s.time_ms for s in history if s.time_ms and s.route in candidates}
        return min(times, key=times.__getitem__, default=self.space.baseline)

    def _around_base(self, history: History) -> Auto:
        """A search of the knobs that no candidate sets, with the others as in the best of those."""
        base = self._base(history)
        steered, values = self.problem.guide.steered, base.as_dict()
        terms = [
            Term(term.knob, (values[term.name],), fixed=True) if term.name in steered else term
            for term in self.space.terms
            if term.name not in steered or term.name in values
        ]
        inert = frozenset[str]().union(*(seen.idle for seen in history if seen.route == base))
        return Auto(replace(self.problem, space=Space(terms), inert=inert))

    def _on_part(self, whole: Auto, history: History, remaining: int | None) -> Auto | None:
        """None where screening would not pay, or the part alone does not work."""
        number = self.problem.guide.part
        if number is None or whole.space.count("fast") <= _WORTH_SCREENING:
            return None
        term = Term(Knob(SCREEN, "none", None), (str(number),), fixed=True)
        part = Auto(replace(whole.problem, space=Space([*whole.space.terms, term])))
        first = next((seen for seen in history if seen.route == part.space.baseline), None)
        if first is None:
            return part if remaining is None or remaining >= _WORTH_SCREENING else None
        return None if first.time_ms is None else part

    def _confirm(self, whole: Auto, part: Auto, history: History) -> list[Route]:
        screened, tried = _within(part, history), {seen.route: seen for seen in history}
        best = part.space.changes(part.best(screened))
        promising = [e for e in part.effects(screened) if e.ratio < _PROMISING]
        survivors: list[Mapping[str, str]] = [best, *({e.knob: e.value} for e in promising[:2])]
        together = tried.get(whole.space.make(best))
        if together and together.time_ms is None:
            # One change may spoil the whole model, or its accuracy, and not the part.
            survivors += [{k: v for k, v in best.items() if k != left_out} for left_out in best]
        routes = dict.fromkeys(map(whole.space.make, survivors))
        return [route for route in routes if route not in tried and whole.problem.allows(route)]


def _within(stage: Search, history: History) -> list[Observation]:
    return [seen for seen in history if stage.space.contains(seen.route)]
