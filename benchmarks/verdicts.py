"""How often the verdict is wrong: in simulation, and on real timings where nothing helps."""

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table
from tests.knobs import switches
from tests.simulation import simulate

SEEDS = range(1000, 1500)  # the tests use others
REAL_RUNS = 20
# With one thread there is no pool, so these give engines that differ only on paper, and get timed.
NOTHING_HELPS = "-threads=1 -spin=[on|off] -block_base=[0|4]"


def simulated():
    for search, knobs, seeds in [
        ("mixed", 20, SEEDS),
        ("mixed", 200, SEEDS),
        ("auto", 20, SEEDS[:100]),
        ("auto", 200, SEEDS[:100]),
    ]:
        space = switches(knobs)
        false = sum(bool(simulate(space, {}, seed, search)[0]) for seed in seeds)
        found = sum("-k2" in simulate(space, {"-k2": 1.03}, seed, search)[0] for seed in seeds)
        yield [f"`{search}`", knobs, len(seeds), *(f"{n / len(seeds):.1%}" for n in (false, found))]


def real():
    ours = lowest_time = 0
    for _ in range(REAL_RUNS):
        with fresh_project() as project:
            config = real_models.minilm(project.folder)
            measured_run(project, search="full", routes=NOTHING_HELPS, **config)
            ours += project.study["verdict"] != "default"
            means = [float(row["mean_ms"]) for row in project.trials]
            lowest_time += min(means) < means[0]
    yield [REAL_RUNS, ours, lowest_time]


def main() -> None:
    table(["Search", "Knobs", "Runs", "False wins", "3% gain found"], simulated())
    table(["Real runs", "False wins", "False wins by the lowest mean, as in trtexec"], real())


if __name__ == "__main__":
    main()
