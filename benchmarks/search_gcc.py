"""`auto` beside `mixed-fast` on GCC's optimizer switches. Arguments name the programs to run."""

import shutil
import sys
from statistics import fmean, geometric_mean

from benchmarks.gcc_problems import PROGRAMS, TOOLS, program
from benchmarks.runs import table
from routetune import optimize

SEEDS = range(9000, 9010)  # none of them was looked at while the search was written
_TIE = 1.001  # gains closer than this count as equal


def runs(name: str, seed: int) -> tuple[float, int, float, int]:
    """The true speedup and the builds of `mixed-fast`, then of `auto` in a third as many."""
    problem = program(name)
    sweep = optimize(problem.space, problem.measure(seed), "mixed-fast")
    auto = optimize(problem.space, problem.measure(seed), budget=len(sweep.trials) // 3, seed=seed)
    figures = [(1 / problem.ratio(result.best), len(result.trials)) for result in (sweep, auto)]
    return *figures[0], *figures[1]


def row(name: str) -> list[str]:
    theirs, their_builds, ours, our_builds = zip(*(runs(name, seed) for seed in SEEDS), strict=True)
    level = sum(one * _TIE >= other for one, other in zip(ours, theirs, strict=True))
    return [name, _cell(theirs, their_builds), _cell(ours, our_builds), f"{level} of {len(SEEDS)}"]


def _cell(speedups: tuple[float, ...], builds: tuple[int, ...]) -> str:
    spread = f"({min(speedups):.3f} to {max(speedups):.3f})"
    return f"{geometric_mean(speedups):.3f}x {spread} in {fmean(builds):.0f}"


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(PROGRAMS):
        sys.exit(f"There is no program {min(unknown)}. They are {', '.join(PROGRAMS)}.")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        print(f"Skipped: {' and '.join(missing)} must be on PATH.", file=sys.stderr)
        return
    header = ["Program", "`mixed-fast`", "`auto`", "Seeds on which `auto` gains as much"]
    table(header, map(row, sys.argv[1:] or PROGRAMS))


if __name__ == "__main__":
    main()
