"""Whether a verdict's interval covers the speedup that a repeat of that verdict shows."""

import sys
from collections.abc import Iterator
from itertools import permutations
from statistics import fmean, median

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table

REPEATS = 20


def rows(threads: int) -> Iterator[list]:
    with fresh_project() as project:
        config = {"model": real_models.MINILM, "threads": threads, "search": "fast"}
        config |= {"inputs": [str(min(real_models.EXAMPLE_SAMPLES.glob("*.npz")))]}
        config |= {"routes": "-int8=[off|on]", "accuracy": {"algorithm": "cos", "threshold": 0.3}}
        studies = []
        for _ in range(REPEATS):
            measured_run(project, "-R", "verdict", **config)
            studies.append(project.study)
            print(project.study["speedup"], project.study["speedup_interval"], file=sys.stderr)
    speedups, intervals = ([s[key] for s in studies] for key in ("speedup", "speedup_interval"))
    covered = [
        one["speedup_interval"][0] <= other["speedup"] <= one["speedup_interval"][1]
        for one, other in permutations(studies, 2)
    ]
    yield [
        *(threads, REPEATS, f"{min(speedups):.2f}x to {max(speedups):.2f}x"),
        f"{median(high - low for low, high in intervals):.2f}",
        f"{fmean(covered):.0%}",
    ]


def main(threads: int = 2) -> None:
    table(["Threads", "Verdicts", "Speedups", "Median width", "Repeats covered"], rows(threads))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
