"""The tuning problems under $ROUTETUNE_DATA/landscapes, in one form."""

import importlib.util
import json
import math
import os
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from types import ModuleType
from typing import Any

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


def synthetic(
    data: Path, seed: int, gated: int = 0, masks: int = 0, knobs: int = 0, **shape: float
) -> Landscape:
    """`gated` helpful changes act only under a parent switch. `masks` switches disable others.

    `knobs` narrows the space to so many, which include all that act.
    """
    generator = _generator(data)
    problem, rng = generator.make_problem(seed, **shape), random.Random(f"parents {seed}")
    used = {name for name, _ in (*problem.effects, *problem.fatal)}
    spare = [
        (name, next(value for value in values if value != default))
        for name, (values, default) in generator.bounded_knobs().items()
        if name not in used
    ]
    effects, pairs = problem.effects, problem.pair_effects
    if gated:
        # The parent has a gain of its own, and a third of the harmful changes are its children too.
        changes = sorted(effects, key=lambda change: effects[change] > 0)
        helpful = sum(effect < 0 for effect in effects.values())
        parent, *children = changes[helpful - gated - 1 : helpful] + changes[helpful::3]
        pairs = {pair: effect for pair, effect in pairs.items() if not {*pair} & {*children}}
        pairs |= {(parent, child): effects.pop(child) for child in children}
    if masks:
        # Every change that matters has one of these parents. Half of them cost nothing themselves.
        parents = rng.sample(spare, masks)
        pairs |= {(rng.choice(parents), child): -effect for child, effect in effects.items()}
        effects |= {parent: rng.lognormvariate(-2.8, 1.1) for parent in parents[::2]}
    whole = _landscape(generator, replace(problem, effects=effects, pair_effects=pairs))
    if not knobs:
        return whole
    kept = used | {name for name, _ in rng.sample(spare, knobs - len(used))}
    return replace(whole, space=Space([term for term in whole.space.terms if term.name in kept]))


def relative(data: Path, seed: int, kind: str) -> tuple[Landscape, Landscape]:
    """An earlier problem and a later one, which is `related`, `unrelated` or `misleading`."""
    generator = _generator(data)
    earlier = generator.make_problem(seed)
    if kind == "misleading":
        # Every effect had the opposite sign, and what is now the largest gain was fatal.
        later = generator.make_problem(-seed - 1)
        turned = {change: -effect for change, effect in later.effects.items()}
        fatal = {max(turned, key=turned.get)}
        earlier = replace(later, effects=turned, pair_effects={}, fatal=fatal)
    elif kind == "unrelated":
        later = generator.make_problem(-seed - 1)
    else:
        later = generator.related(earlier, seed)
    return _landscape(generator, earlier), _landscape(generator, later)


def _landscape(generator: ModuleType, problem: Any) -> Landscape:
    """Only changes that interact have to be tried in all their combinations."""
    helpful = {change for change, effect in problem.effects.items() if effect < 0}
    pairs = [pair for pair, effect in problem.pair_effects.items() if effect < 0]
    pairs = [pair for pair in pairs if all(problem.effects.get(one, 0) <= 0 for one in pair)]
    pairs += [pair for pair in problem.pair_effects if helpful.issuperset(pair)]
    open_ = sorted({change for pair in pairs for change in pair})
    subsets = (some for size in range(len(open_) + 1) for some in combinations(open_, size))
    optimum_ms = min(problem.true_ms(dict([*helpful - {*open_}, *some])) for some in subsets)
    space = space_of(generator.bounded_knobs())
    return Landscape(space, problem.true_ms, optimum_ms, problem.noise)


def data_folder() -> Path | None:
    if "ROUTETUNE_DATA" not in os.environ:
        print("Skipped: ROUTETUNE_DATA does not name the folder of problems.", file=sys.stderr)
        return None
    return Path(os.environ["ROUTETUNE_DATA"])


def summary(runs: Sequence[tuple[float, int]]) -> str:
    """The mean score with its standard error, and the mean number of builds."""
    scores, builds = zip(*runs, strict=True)
    return f"{fmean(scores):.3f} ± {stdev(scores) / len(scores) ** 0.5:.3f} in {fmean(builds):.0f}"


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
