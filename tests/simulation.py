"""The workflow's search, finalists and verdict, against a device that is only a random number."""

import math
import random
from statistics import median

from routetune.measure.sampling import relative_noise
from routetune.measure.verdict import Finalist, decide
from routetune.search import create_search
from routetune.search.base import Observation, Problem
from routetune.study.finalists import finalists
from routetune.study.trials import Trial


def simulate(space, speedups, seed, search="mixed", noise=0.01):
    """Gives the winner's changes, the verdict and the number of builds."""
    luck = random.Random(seed)

    def measure(route):
        gain = math.prod(speedups.get(name, 1) for name, _ in route.changes)
        return luck.lognormvariate(0, noise) / gain

    def trial(route):
        # As with trtexec: only the default route is timed more than once.
        times = [measure(route) for _ in range(5 if route == space.baseline else 1)]
        return Trial(route, "ok", "", median(times), relative_noise(times), eligible=True)

    searcher, trials = create_search(search, Problem(space, seed=seed, repeats=False)), []
    while routes := searcher.propose(
        [Observation(t.route, t.time_ms, t.noise) for t in trials], None
    ):
        trials += map(trial, routes)
    by_id = {t.route.id: t.route for t in trials}
    verdict = decide(
        space.baseline.id,
        {
            t.route.id: Finalist(t.route.changes, t.time_ms)
            for t in finalists(trials, trials[0], len(trials))
        },
        lambda ids: {id: measure(by_id[id]) for id in ids},
    )
    return by_id[verdict.winner].as_dict(), verdict, len(trials)
