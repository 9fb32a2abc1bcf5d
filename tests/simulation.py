"""The workflow's search, finalists and verdict, against a device that is only a random number."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median

from routetune.measure.credit import Crediting
from routetune.measure.hindsight import Hindsight
from routetune.measure.rebuilding import SpentError, UnusableError
from routetune.measure.sampling import relative_noise
from routetune.measure.spread import Spread
from routetune.measure.verdict import LEAST_GAIN, Finalist, decide
from routetune.search import create_search
from routetune.search.base import Observation, Problem
from routetune.space.route import Route
from routetune.study.finalists import finalists
from routetune.study.trials import Trial


class Device:
    """`true_ms` takes a route's changes, and gives None if it fails. Each build has its `luck`."""

    def __init__(self, true_ms, seed, noise=0.01, luck=0.0):
        self.true_ms, self.noise, self.luck = true_ms, noise, luck
        self._random = random.Random(seed)

    def build(self, changes):
        """An engine, which is its own time."""
        ms = self.true_ms(dict(changes))
        return ms * self._random.lognormvariate(0, self.luck) if ms and self.luck else ms

    def time(self, engine):
        return engine * self._random.lognormvariate(0, self.noise)


def multiplying(speedups):
    return lambda changes: 1 / math.prod(speedups.get(name, 1) for name in changes)


class Rebuilds:
    def __init__(self, device, engine, winner, most):
        self._device, self._engine, self._winner, self._most = device, engine, winner, most
        self._taken, self.count = defaultdict(list), 0

    def taken(self, route):
        return self._taken[route]

    def take(self, route):
        device = self._device
        if device.luck or not self._taken[route]:
            if self.count >= self._most:
                raise SpentError
            self.count += 1
        if (built := device.build(route)) is None:
            raise UnusableError
        ratios = (device.time(built) / device.time(self._engine) for _ in range(2))
        self._taken[route].append(fmean(map(math.log, ratios)))

    def room(self):
        return self._most - self.count

    def same(self, one, other):
        return False

    def is_exact(self, route):
        return not self._device.luck and route == self._winner

    def spread(self):
        return Spread.within(self._taken.values())


@dataclass
class Run:
    device: Device
    trials: list
    engines: dict  # by route id
    verdict: object

    @property
    def winner(self):
        return next(t.route for t in self.trials if t.route.id == self.verdict.winner)

    def credit(self, most=64):
        """Gives the credited changes, and the builds that they took."""
        if not (changes := self.winner.changes):
            return {}, 0
        units = [frozenset([change]) for change in sorted(changes)]
        times = {t.route.changes: math.log(t.time_ms) for t in self.trials if t.eligible}
        samples = Rebuilds(self.device, self.engines[self.winner.id], changes, most)
        proven = not self.device.luck
        credited = Crediting(units, samples, Hindsight(times, units), LEAST_GAIN, proven).run()
        return dict(credited.changes), samples.count


def run(space, device, seed, search):
    engines = {}

    def trial(route: Route):
        engine = engines[route.id] = device.build(route.changes)
        if engine is None:
            return Trial(route, "failed")
        # As with trtexec: only the default route is timed more than once.
        times = [device.time(engine) for _ in range(5 if route == space.baseline else 1)]
        return Trial(route, "ok", "", median(times), relative_noise(times), eligible=True)

    searcher, trials = create_search(search, Problem(space, seed=seed, repeats=False)), []
    while routes := searcher.propose(
        [Observation(t.route, t.time_ms, t.noise) for t in trials], None
    ):
        trials += map(trial, routes)
    verdict = decide(
        space.baseline.id,
        {
            t.route.id: Finalist(t.route.changes, t.time_ms)
            for t in finalists(trials, trials[0], len(trials))
        },
        lambda ids: {id: device.time(engines[id]) for id in ids},
    )
    return Run(device, trials, engines, verdict)


def simulate(space, speedups, seed, search="mixed", noise=0.01):
    """Gives the winner's changes, the verdict and the number of builds."""
    done = run(space, Device(multiplying(speedups), seed, noise), seed, search)
    return done.winner.as_dict(), done.verdict, len(done.trials)
