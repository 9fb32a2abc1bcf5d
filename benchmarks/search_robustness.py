"""`auto` on synthetic problems of many shapes, and when it starts from an earlier study.

The arguments `shapes` and `warm` run one table.
"""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.runs import table
from benchmarks.search_problems import Landscape, data_folder, relative, summary, synthetic
from routetune import Result, optimize

# None of them was looked at while the search was written.
SEEDS, WARM_SEEDS = range(9000, 9008), range(9100, 9112)
WARM_BUILDS = 21
SHAPES = {
    "One gain, little else": {"helpful": 1, "harmful": 3, "fatal": 0},
    "Usual, 0.2% noise": {"noise": 0.002},
    "Usual, 2.5% noise": {"noise": 0.025},
    "25 knobs, 3 helpful, 4 harmful": {"knobs": 25, "helpful": 3, "harmful": 4, "fatal": 1},
    "60 knobs, 4 helpful, 6 harmful": {"knobs": 60, "helpful": 4, "harmful": 6, "fatal": 1},
    "25 fatal": {"fatal": 25},
    "20 small gains": {"helpful": 20},
    "3 of 7 gains act only under a parent switch": {"helpful": 7, "gated": 3},
    "4 switches disable all the others": {"masks": 4},
    "35 harmful, 6 fatal": {"harmful": 35, "fatal": 6},
    "60 harmful, 12 fatal": {"harmful": 60, "fatal": 12},
    "60 harmful, 12 fatal, 2.5% noise": {"harmful": 60, "fatal": 12, "noise": 0.025},
}


def scored(problem: Landscape, seed: int, **options: object) -> tuple[float, int]:
    result = optimize(problem.space, problem.measure(seed), seed=seed, **options)
    return problem.share(result.best), len(result.trials)


def shapes(data: Path) -> Iterator[list[str]]:
    for name, shape in SHAPES.items():
        problems = {seed: synthetic(data, seed, **shape) for seed in SEEDS}
        auto, sweep = (
            [scored(problem, seed, search=search) for seed, problem in problems.items()]
            for search in ("auto", "mixed-fast")
        )
        yield [name, summary(auto), max(builds for _, builds in auto), summary(sweep)]


def warm(data: Path) -> Iterator[list[str]]:
    @cache
    def earlier(seed: int, kind: str) -> Result:
        before, _ = relative(data, seed, kind)
        return optimize(before.space, before.measure(-seed), seed=seed)

    def runs(kind: str, budget: int | None, start: str | None) -> list[tuple[float, int]]:
        """`start` is the kind whose earlier problem was studied."""
        scores = []
        for seed in WARM_SEEDS:
            hints = [earlier(seed, start)] if start else []
            now = relative(data, seed, kind)[1]
            scores.append(scored(now, seed, budget=budget, start_from=hints))
        return scores

    cold, hinted = (runs("related", WARM_BUILDS, start) for start in (None, "related"))
    yield ["Related", WARM_BUILDS, summary(cold), summary(hinted)]
    # These two have the same later problem.
    cold = runs("unrelated", None, None)
    for kind, start in (("unrelated", "related"), ("misleading", "misleading")):
        yield [kind.capitalize(), "none", summary(cold), summary(runs(kind, None, start))]


def main() -> None:
    tables = {
        "shapes": (["Problem", "`auto`", "Its most builds", "`mixed-fast`"], shapes),
        "warm": (["Earlier study", "Budget", "Without it", "With it"], warm),
    }
    if data := data_folder():
        for name, (header, rows) in tables.items():
            if name in (sys.argv[1:] or tables):
                table(header, rows(data))


if __name__ == "__main__":
    main()
