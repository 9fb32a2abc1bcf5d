"""Tells the winner's changes that gain time from those that do nothing, or only had a lucky build.

Changes are left out, a group at a time, for as long as the route gets no slower. Each comparison
is a sequential test on fresh samples, unless the search's own trials put it beyond doubt. Where
builds vary and the gain may be spread over many changes, a factorial experiment finds those first.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from statistics import fmean

from routetune.measure.factorial import Factorial
from routetune.measure.hindsight import Changes, Hindsight
from routetune.measure.rebuilding import Samples, SpentError, UnusableError
from routetune.measure.spread import Spread

_FALSE_CREDIT = 0.003  # at one look, over all of the winner's changes
_FALSE_CREDIT_IN_HINDSIGHT = 0.005  # over all the changes that the search tried
_DISTRUST = 1.75  # since the search picked its trials and its winner by their luck
_WIDER = 1.2  # for the same reason, the true spread may be so much wider than its trials show
_MOST_SAMPLES = 12  # of one route
_QUICK_SAMPLES = 4  # of one route, to see whether a group of changes does anything
_FALSE_CREDIT_AT_THE_END = 0.03  # at an experiment's last look
_SPARE_BUILDS = 4  # that an experiment leaves: for the route it finds, and the winner's luck
_MOST_UNITS_A_BUILD = 0.7  # with more, an experiment would have too few left to show the spread
_SURE_TO_FIND = 0.025  # however wide the spread, a gain that may be this large is looked into
_NO_LUCK = 0.15  # a gain that is taken for real where no build can be had to show it


@dataclass(frozen=True)
class Credited:
    changes: Changes
    untested: Changes  # the winner's, credited or not, that were in doubt when the builds ran out


class Crediting:
    """`proven` says that the winner's gain as a whole is no luck, as where builds do not vary."""

    def __init__(
        self,
        units: Sequence[Changes],
        samples: Samples,
        hindsight: Hindsight,
        least: float,
        proven: bool,
    ) -> None:
        self._samples, self._hindsight, self._least = samples, hindsight, least
        self._winner = self._kept = _union(units)
        self._units, self._proven = units, proven
        self._risk = _FALSE_CREDIT / len(units)
        self._gaining: list[Changes] = []
        self._needed: list[Changes] = []  # the route does not work without them
        self._shown: Changes = frozenset()  # a route that was built, and whose every change gains

    def run(self) -> Credited:
        doubtful = [unit for unit in self._units if not self._is_evident(unit)]
        self._gaining = [unit for unit in self._units if unit not in doubtful]
        doubtful.sort(key=lambda unit: self._hindsight.gain(self._kept, self._kept - unit)[0])
        promising = [unit for unit in doubtful if unit in self._hindsight.promising]
        unlikely = [unit for unit in doubtful if unit not in promising]
        try:
            if not self._proven:
                with suppress(UnusableError):  # changes that need each other suit no experiment
                    self._sift(unlikely, doubtful)
            for group in (unlikely, *([unit] for unit in promising)):
                self._prune(self._in_doubt(group))
            while self._needed:  # what needed them may have gone since
                before, needed, self._needed = self._kept, self._needed, []
                for unit in needed:
                    self._prune([unit])
                if self._kept == before:
                    break
            if self._kept and not self._gaining and not self._gains(self._kept, self._risk):
                self._kept = frozenset()
        except SpentError:
            return self._so_far()
        # A proven gain whose every share is too small to show is still the winner's as a whole.
        return Credited(self._kept or (self._winner if self._proven else frozenset()), frozenset())

    def _in_doubt(self, units: Sequence[Changes]) -> list[Changes]:
        return [unit for unit in units if unit <= self._kept and unit not in self._gaining]

    def _sift(self, unlikely: Sequence[Changes], doubtful: Sequence[Changes]) -> None:
        samples = self._samples
        if len(unlikely) > 1 and not self._gains(_union(unlikely), None, _QUICK_SAMPLES):
            self._kept -= _union(unlikely)
        units = self._in_doubt(doubtful)
        if not 2 < len(units) < _MOST_UNITS_A_BUILD * (samples.room() - _SPARE_BUILDS):
            return
        design, found = Factorial(base := self._kept - _union(units), units), None
        while found is None:
            route = design.extend()
            if len(samples.taken(route)) < design.routes.count(route):
                samples.take(route)
            found = self._gaining_in(design, last := samples.room() <= _SPARE_BUILDS)
        self._gaining += found
        if self._gaining:
            if not samples.taken(route := base.union(*found)):
                samples.take(route)
            self._shown = route
        if last:
            raise SpentError

    def _gaining_in(self, design: Factorial, last: bool) -> list[Changes] | None:
        """None while more builds may settle what is in doubt."""
        if (fitted := design.fit(self._samples.taken)) is None:
            return [] if last else None
        gains, errors, spread = fitted
        risk = _FALSE_CREDIT_AT_THE_END / len(gains) if last else self._risk
        found = (gains > self._reach(risk, spread) * errors) & (gains > self._least)
        idle = gains + self._reach(0.12, spread) * errors < self._detectable()
        # Gains that are each too small to look into may still add up.
        rest = gains[~found].sum() - self._reach(0.05, spread) * math.hypot(*errors[~found])
        settled = all(found | idle) and rest < self._detectable()
        return list(compress(design.units, found)) if last or settled else None

    def _so_far(self) -> Credited:
        """The plainest route that has been built and may have all the gain, if that is no luck."""
        hindsight, kept, sure = self._hindsight, self._kept, _union([*self._gaining, *self._needed])
        if self._shown:
            return Credited(self._shown, kept - self._shown)
        beyond_luck = self._is_evident(kept) or hindsight.gain(kept, frozenset())[0] > _NO_LUCK
        if not (self._gaining or self._proven or beyond_luck):
            return Credited(frozenset(), kept)

        def may_do(route: Changes) -> bool:
            whole = route == _union([unit for unit in self._units if unit <= route])
            gain, error = hindsight.gain(kept, route)
            return whole and gain < min(hindsight.spread.reach(0.05) * error, _SURE_TO_FIND)

        parts = [route for route in hindsight.tried if route and sure <= route < kept]
        plainest = min(filter(may_do, parts), key=lambda r: (len(r), sorted(r)), default=kept)
        alone = plainest in self._units  # and so has the gain that is no luck
        return Credited(plainest, kept - (plainest if alone else sure))

    def _prune(self, group: Sequence[Changes]) -> None:
        if not group:
            return
        changes, alone = _union(group), len(group) == 1
        try:
            # A group that may gain is only split, so a hint of a gain is enough there.
            if not self._gains(changes, self._risk if alone else None):
                self._kept -= changes
                return
            self._gaining += group if alone else ()
        except UnusableError:
            self._needed += group if alone else ()
        if not alone:
            self._prune(group[: len(group) // 2])
            self._prune(group[len(group) // 2 :])

    def _is_evident(self, changes: Changes) -> bool:
        hindsight = self._hindsight
        gain, error = hindsight.gain(self._kept, self._kept - changes)
        reach = hindsight.spread.reach(_FALSE_CREDIT_IN_HINDSIGHT / hindsight.changes)
        return gain > max(self._least, _DISTRUST * reach * error)

    def _gains(self, changes: Changes, risk: float | None, patience: int | None = None) -> bool:
        """After `patience` samples of each route, a gain that is not ruled out counts."""
        samples, routes = self._samples, (self._kept, self._kept - changes)
        if (self._proven and changes == self._winner) or self._is_evident(changes):
            return True
        if samples.same(*routes):
            return False
        gain, error = self._hindsight.gain(*routes)
        most = gain + self._hindsight.spread.reach(0.01) * error
        if routes[1] in self._hindsight.tried and most < self._detectable():
            return False
        sampled = [route for route in routes if not samples.is_exact(route)]
        while True:
            fewest = min(sampled[::-1], key=lambda route: len(samples.taken(route)))
            if count := len(samples.taken(fewest)):
                ours, theirs = (fmean(samples.taken(route) or [0]) for route in routes)
                gain = theirs - ours
                error = math.sqrt(sum(1 / len(samples.taken(route)) for route in sampled))
                if gain > max(self._least, self._reach(risk or 0.05) * error):
                    return True
                if gain + self._reach(0.12 if risk else 0.05) * error < self._detectable():
                    return False
                if patience and count >= patience:
                    return True
                if count >= _MOST_SAMPLES:
                    return not risk and gain > max(self._least, self._detectable() / 2)
            samples.take(fewest)

    def _reach(self, risk: float, fresh: Spread | None = None) -> float:
        """The search's trials are the better guide to the spread until there are many samples."""
        fresh = fresh or self._samples.spread()
        return min(fresh.reach(risk), _WIDER * self._hindsight.spread.reach(risk))

    def _detectable(self) -> float:
        """The gain that a test would still credit at its end. A smaller one is not worth builds."""
        deviation = min(self._samples.spread().deviation, self._hindsight.spread.deviation)
        reach = Spread(deviation, 2 * _MOST_SAMPLES).reach(self._risk)
        return max(self._least, min(reach * math.sqrt(2 / _MOST_SAMPLES), _SURE_TO_FIND), 1e-6)


def _union(units: Sequence[Changes]) -> Changes:
    return frozenset().union(*units)
