"""Tells the winner's changes that gain time from those that do nothing, or only had a lucky build.

Changes are left out, a group at a time, for as long as the route gets no slower. Each comparison
is a sequential test on fresh samples, unless the search's own trials put it beyond doubt.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from routetune.measure.hindsight import Changes, Hindsight
from routetune.measure.spread import Spread

_FALSE_CREDIT = 0.003  # at one look, over all of the winner's changes
_FALSE_CREDIT_IN_HINDSIGHT = 0.005  # over all the changes that the search tried
_DISTRUST = 1.75  # since the search picked its trials and its winner by their luck
_WIDER = 1.2  # for the same reason, the true spread may be so much wider than its trials show
_MOST_SAMPLES = 12  # of one route
_SURE_TO_FIND = 0.025  # however wide the spread, a gain that may be this large is looked into
_NO_LUCK = 0.15  # a gain that is taken for real where no build can be had to show it


class UnusableError(Exception):
    """The route fails, is inaccurate or is ruled out."""


class SpentError(Exception):
    """No more builds may start."""


class Samples(Protocol):
    """A sample is the log of a route's time over the winning engine's. Where builds vary, each is
    of another build. None has had a part in choosing the winner."""

    def taken(self, route: Changes) -> Sequence[float]: ...

    def take(self, route: Changes) -> None:
        """Adds one, or raises UnusableError or SpentError."""

    def same(self, one: Changes, other: Changes) -> bool:
        """Whether the two are known to give one engine."""

    def is_exact(self, route: Changes) -> bool:
        """Whether it is known to give the winning engine, so that every sample would be 0."""

    def spread(self) -> Spread: ...


@dataclass(frozen=True)
class Credited:
    changes: Changes
    untested: (
        Changes  # of the winner's, credited or not: those left in doubt since the builds ran out
    )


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

    def run(self) -> Credited:
        doubtful = [unit for unit in self._units if not self._is_evident(unit)]
        self._gaining = [unit for unit in self._units if unit not in doubtful]
        doubtful.sort(key=lambda unit: self._hindsight.gain(self._kept, self._kept - unit)[0])
        promising = [unit for unit in doubtful if unit in self._hindsight.promising]
        try:
            self._prune([unit for unit in doubtful if unit not in promising])
            for unit in promising:
                self._prune([unit])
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
        return Credited(self._kept, frozenset())

    def _so_far(self) -> Credited:
        """The plainest route that has been built and may have all the gain, if that is no luck."""
        hindsight, kept, sure = self._hindsight, self._kept, _union([*self._gaining, *self._needed])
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

    def _gains(self, changes: Changes, risk: float | None) -> bool:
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
                if count >= _MOST_SAMPLES:
                    return not risk and gain > max(self._least, self._detectable() / 2)
            samples.take(fewest)

    def _reach(self, risk: float) -> float:
        """The search's trials are the better guide to the spread until there are many samples."""
        return min(self._samples.spread().reach(risk), _WIDER * self._hindsight.spread.reach(risk))

    def _detectable(self) -> float:
        """The gain that a test would still credit at its end. A smaller one is not worth builds."""
        deviation = min(self._samples.spread().deviation, self._hindsight.spread.deviation)
        reach = Spread(deviation, 2 * _MOST_SAMPLES).reach(self._risk)
        return max(self._least, min(reach * math.sqrt(2 / _MOST_SAMPLES), _SURE_TO_FIND), 1e-6)


def _union(units: Sequence[Changes]) -> Changes:
    return frozenset().union(*units)
