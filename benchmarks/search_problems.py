"""The tuning problems under $ROUTETUNE_DATA/landscapes, in one form."""

import importlib.util
import json
import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from types import ModuleType

import pandas as pd

from routetune.space.space import Space
from tests.knobs import space_of

Values = dict[str, str]


@dataclass(frozen=True)
class Landscape:
    space: Space
    true_ms: Callable[[Values], float | None]
    optimum_ms: float
    noise: float
    allowed: Callable[[Values], bool] | None = None

    def measure(self, seed: int) -> Callable[[Values], float | None]:
        """A noisy timer. Its stream is apart from the one that made the problem."""
        rng = random.Random(f"noise {seed}")

        def measure(values: Values) -> float | None:
            ms = self.true_ms(values)
            return None if ms is None else ms * math.exp(rng.gauss(0, self.noise))

        return measure

    def ratio(self, values: Values) -> float:
        """The true time of a route over the optimum."""
        return (self.true_ms(values) or math.inf) / self.optimum_ms

    def share(self, values: Values) -> float:
        """The share of the reachable gain that a route has, where the default takes 1 ms."""
        return math.log(self.true_ms(values) or 1.0) / math.log(self.optimum_ms)


def synthetic(data: Path, seed: int, **shape: float) -> Landscape:
    generator = _generator(data)
    problem = generator.make_problem(seed, **shape)
    helpful = [change for change, effect in problem.effects.items() if effect < 0]
    subsets = (dict(s) for size in range(len(helpful) + 1) for s in combinations(helpful, size))
    optimum_ms = min(map(problem.true_ms, subsets))
    space = space_of(generator.bounded_knobs())
    return Landscape(space, problem.true_ms, optimum_ms, problem.noise)


def recordings(data: Path) -> list[Path]:
    return sorted((data / "landscapes" / "recorded").glob("*.json"))


def recorded(path: Path, noise: float = 0.01) -> Landscape:
    about = json.loads(path.read_text())
    names = list(about["knobs"])
    table = pd.read_csv(
        path.with_suffix(".csv.gz"), dtype=dict.fromkeys(names, str), na_filter=True
    )
    times = {
        row: None if math.isnan(ms) else ms
        for row, ms in zip(table[names].itertuples(False, None), table["time_ms"], strict=True)
    }
    space = space_of(
        {
            name: ([str(value) for value in values], str(about["default"][name]))
            for name, values in about["knobs"].items()
        }
    )
    return Landscape(
        space,
        lambda values: times.get(tuple(map(values.get, names))),
        float(table["time_ms"].min()),
        noise,
        lambda values: tuple(map(values.get, names)) in times,
    )


@cache
def _generator(data: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("synthetic", data / "landscapes/synthetic.py")
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
