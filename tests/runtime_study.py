"""A simulated ONNX Runtime study, as the workflow presents it to a search."""

import math
import random

from routetune.search import create_search
from routetune.search.base import Observation, Problem
from routetune.space.route import Route
from tests.knobs import space_of


class RuntimeStudy:
    """85 knobs, of which 70 leave the engine as it is. A lower level switches the passes off."""

    def __init__(self, seed: int, idle: int = 40) -> None:
        self._seed, self._rng = seed, random.Random(f"runtime {seed}")
        rng = self._rng
        switches = [f"-switch{number}" for number in range(82)]
        knobs = dict.fromkeys([*switches, "-int8"], (["off", "on"], "off"))
        knobs |= {
            "-threads": (["1", "2"], "2"),
            "-level": (["none", "basic", "most", "all"], "all"),
        }
        self.space = space_of(dict(rng.sample(list(knobs.items()), len(knobs))))
        rng.shuffle(switches)
        self._passes = {name: rng.uniform(0.01, 0.08) for name in switches[:8]}
        self._passes |= dict.fromkeys(switches[8:10], 0.0)
        self._wins = {
            name: -rng.uniform(0.02, 0.06) for name in switches[10 : rng.choice([11, 12])]
        }
        self._wins["-int8"] = -math.log(1.7)
        self._idle = frozenset(switches[12 : 12 + idle])
        self._noise = rng.uniform(0.01, 0.03)
        self.optimum_ms = math.exp(sum(self._wins.values()))

    def engine(self, values: dict[str, str]) -> tuple[str, float]:
        """A route's fingerprint and true time."""
        passes = list(self._passes)
        lost = {"all": 0, "most": 2, "basic": 6, "none": len(passes)}[values["-level"]]
        on = [
            name for name in (*passes, *self._wins) if values[name] == "on" or name in passes[:lost]
        ]
        log_ms = sum((self._passes | self._wins)[name] for name in on)
        return f"{on} {values['-threads']}", math.exp(log_ms) * 2 / int(values["-threads"])

    def tune(self, search: str, batch: int = 4) -> tuple[Route, list[Observation]]:
        """Runs a search with no budget and no repeats, and gives its choice and its trials."""
        problem = Problem(self.space, batch, self._seed, repeats=False, idle=self._idle)
        history: list[Observation] = []
        timings: dict[str, float] = {}
        while routes := create_search(search, problem).propose(history, None):
            for route in routes:
                fingerprint, ms = self.engine(self.space.values(route))
                ms = timings.setdefault(fingerprint, ms * math.exp(self._rng.gauss(0, self._noise)))
                history.append(Observation(route, ms, self._noise / 2, fingerprint))
        return create_search(search, problem).best(history), history
