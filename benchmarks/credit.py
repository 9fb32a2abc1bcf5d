"""How often a change that does nothing is credited, and one that gains is not. All is simulated."""

from itertools import starmap
from statistics import fmean

from benchmarks.runs import table
from tests.knobs import switches
from tests.simulation import Device, multiplying, run

FIRST_SEED = 1000  # the tests use others
NOTHING, ONE = {}, {"-k2": 1.05}
SEVERAL = ONE | {"-k5": 1.2, "-k7": 1.1, "-k11": 0.8, "-k13": 0.95}
SMALL = ONE | {f"-k{number}": 1.015 for number in range(10, 18)}
TRUTHS = {"None": NOTHING, "5%": ONE, "5%, 10%, 20%": SEVERAL, "5%, eight of 1.5%": SMALL}
CASES = [
    # The search, its knobs, the luck of a build, the true gains, and the runs
    ("auto", 20, 0.015, "None", 100),
    ("auto", 20, 0.015, "5%", 100),
    ("auto", 20, 0.0, "5%, 10%, 20%", 60),
    ("auto", 20, 0.03, "5%", 40),
    ("auto", 20, 0.015, "5%, eight of 1.5%", 20),
    ("auto", 200, 0.015, "None", 20),
    ("auto", 200, 0.015, "5%", 20),
    ("mixed-fast", 20, 0.015, "None", 200),
    ("mixed-fast", 20, 0.015, "5%", 200),
]


def row(search: str, knobs: int, luck: float, gains: str, runs: int) -> list:
    space, truth, outcomes = switches(knobs), TRUTHS[gains], []
    true_ms = multiplying(truth)
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        done = run(space, Device(true_ms, seed, luck=luck), seed, search)
        won, (credited, builds) = done.winner.as_dict(), done.credit()
        routes = (won, credited)
        idle = [bool(changes.keys() - truth.keys()) for changes in routes]
        outcomes.append([*idle, *("-k2" in r for r in routes), *map(true_ms, routes), builds])
    mean = [fmean(column) for column in zip(*outcomes, strict=True)]
    return [
        *(f"`{search}`", knobs, f"{luck:.1%}", gains, runs),
        f"{mean[0]:.0%}, {mean[1]:.1%}",
        f"{mean[2]:.0%}, {mean[3]:.0%}" if truth else "",
        f"{1 / mean[4]:.3f}x, {1 / mean[5]:.3f}x",
        f"{mean[6]:.0f}",
    ]


def main() -> None:
    """Each pair of figures is of the winner, and then of its credited changes."""
    pairs = ["Has an idle change", "Has the 5% gain", "True speedup"]
    header = ["Search", "Knobs", "Luck", "True gains", "Runs", *pairs, "Rebuilds"]
    table(header, starmap(row, CASES))


if __name__ == "__main__":
    main()
