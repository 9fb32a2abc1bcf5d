"""`auto` beside its peers on the problems under $ROUTETUNE_DATA/landscapes. Draws docs/gain.png."""

import os
import time
from functools import cache, partial
from multiprocessing import get_context
from multiprocessing.pool import Pool
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean, median

from matplotlib.figure import Figure

from benchmarks.runs import table
from benchmarks.search_peers import kernel_tuner, tpe
from benchmarks.search_problems import (
    Landscape,
    Values,
    data_folder,
    recorded,
    recordings,
    summary,
    synthetic,
)
from routetune import optimize
from routetune.search import create_search
from routetune.search.base import Observation, Problem
from tests.knobs import switches
from tests.project import ROOT

SEEDS = range(8000, 8040)  # none of them was looked at while the search was written
RECORDED_SEEDS = SEEDS[:20]
BUILDS = 83
USUAL, NULL = "Usual", "Nothing helps"
SHAPES = {
    USUAL: {},
    "Hard": {"helpful": 3, "harmful": 24, "fatal": 6, "noise": 0.02},
    NULL: {"helpful": 0},
}
TPE = "Optuna TPE"
TRTEXEC = {f"trtexec `{search}`": search for search in ("fast", "mixed-fast", "mixed", "full")}
KERNEL_TUNER = {
    f"Kernel Tuner `{strategy}`": strategy
    for strategy in ("genetic_algorithm", "bayes_opt", "diff_evo", "adaptive_tabu_greywolf")
}


def tune(tuner: str, problem: Landscape, seed: int, budget: int | None) -> tuple[Values, int]:
    """The route that a tuner returns, and the builds that it took."""
    if tuner == "`auto`" or tuner in TRTEXEC:
        search, rule = (TRTEXEC[tuner], 0) if tuner in TRTEXEC else ("auto", None)
        measure = problem.measure(seed)
        result = optimize(problem.space, measure, search, budget, 8, seed, problem.allowed, rule)
        return result.best, len(result.trials)
    peer = tpe if tuner == TPE else partial(kernel_tuner, KERNEL_TUNER[tuner])
    trials = peer(problem, seed, budget)
    return min(trials, key=lambda trial: trial[1] or float("inf"))[0], len(trials)


def on_synthetic(data: Path, shape: str, tuner: str, budget: int | None, seed: int):
    problem = synthetic(data, seed, **SHAPES[shape])
    best, builds = tune(tuner, problem, seed, budget)
    default = problem.space.values(problem.space.baseline)
    return (best == default if shape == NULL else problem.share(best)), builds


def on_recorded(path: Path, tuner: str, budget: int, seed: int) -> float:
    problem = _recorded(path)
    return problem.ratio(tune(tuner, problem, seed, budget)[0])


_recorded = cache(recorded)


def synthetic_tables(pool: Pool, data: Path) -> None:
    @cache
    def scores(shape: str, tuner: str, budget: int | None) -> tuple[list[float], float]:
        runs = pool.map(partial(on_synthetic, data, shape, tuner, budget), SEEDS, chunksize=1)
        return [float(score) for score, _ in runs], fmean(builds for _, builds in runs)

    def cell(shape: str, tuner: str, budget: int | None) -> str:
        values, builds = scores(shape, tuner, budget)
        if shape == NULL:
            return f"{fmean(values):.0%} in {builds:.0f}"
        return summary([(value, builds) for value in values])

    runs = [("`auto`", BUILDS), ("`auto`", None), (TPE, BUILDS)]
    runs += [(tuner, BUILDS if search == "full" else None) for tuner, search in TRTEXEC.items()]
    rows = ([t, budget or "none", *(cell(s, t, budget) for s in SHAPES)] for t, budget in runs)
    table(["Synthetic problems", "Budget", *SHAPES], rows)

    curves = {"`auto`": (16, 32, 48, BUILDS), TPE: (16, 32, 48, BUILDS, 2 * BUILDS)}
    curves |= {tuner: (None,) for tuner, search in TRTEXEC.items() if search != "full"}
    points = {
        tuner: [(budget, *scores(USUAL, tuner, budget)) for budget in budgets]
        for tuner, budgets in curves.items()
    }
    draw({t: [(builds, fmean(values)) for _, values, builds in runs] for t, runs in points.items()})
    rows = ([t, budget, cell(USUAL, t, budget)] for t in ("`auto`", TPE) for budget in curves[t])
    table(["Synthetic problems", "Budget", USUAL], rows)


def recorded_table(pool: Pool, data: Path) -> None:
    def cell(tuner: str, budget: int) -> str:
        medians = [
            median(pool.map(partial(on_recorded, path, tuner, budget), RECORDED_SEEDS, chunksize=1))
            for path in recordings(data)
        ]
        return f"{geometric_mean(medians):.3f}"

    tuners = ["`auto`", TPE, *KERNEL_TUNER, *TRTEXEC]
    rows = ([tuner, cell(tuner, 50), cell(tuner, 100)] for tuner in tuners)
    table(["Recorded spaces", "50 builds", "100 builds"], rows)


def planning_seconds(data: Path) -> float:
    """The CPU time of one round's plan, after 500 trials of 215 knobs."""
    problem, space = synthetic(data, SEEDS[0]), switches(215)
    measure, terms = problem.measure(0), problem.space.terms

    def time_of(values: Values) -> float | None:
        pairs = zip(terms, values.values(), strict=False)  # the last 15 switches do nothing
        return measure({term.name: term.alternatives[0] for term, value in pairs if value == "on"})

    # The search would have stopped long before, so the trials are random groups of changes.
    luck, names = Random(0), [term.name for term in space.terms]
    groups = [[], *(luck.sample(names, luck.randint(1, 30)) for _ in range(499))]
    routes = [space.make(dict.fromkeys(group, "on")) for group in groups]
    history = [Observation(route, time_of(space.values(route))) for route in routes]
    search, began = create_search("auto", Problem(space)), time.process_time()
    search.propose(history, 1000)
    return time.process_time() - began


def draw(curves: dict[str, list[tuple[float, float]]]) -> None:
    figure = Figure(figsize=(7, 3.8), dpi=110, layout="tight")
    axes = figure.subplots()
    for tuner, points in curves.items():
        style = "o-" if len(points) > 1 else "s"
        axes.plot(*zip(*points, strict=True), style, label=tuner.replace("`", ""))
    axes.set(xscale="log", xlabel="Builds", ylabel="Share of the reachable gain", ylim=(0, 1.02))
    axes.set_title(f"Synthetic problems with 200 knobs, mean of {len(SEEDS)}")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(ROOT / "docs/gain.png")


def main() -> None:
    if not (data := data_folder()):
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core gets a process
    with get_context("spawn").Pool() as pool:
        seconds = pool.apply(planning_seconds, [data])
        table(["Planning a round: 215 knobs, 500 trials"], [[f"{seconds:.2f} s of CPU"]])
        recorded_table(pool, data)
        synthetic_tables(pool, data)


if __name__ == "__main__":
    main()
