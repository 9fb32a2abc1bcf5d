"""How often a change that does nothing is credited, and one that gains is not. All is simulated."""

import sys
from collections.abc import Iterator
from statistics import fmean

from benchmarks.runs import table
from tests.knobs import switches
from tests.simulation import Device, multiplying, run

RUNS = 100
FIRST_SEED = 1000  # the tests use others
NOTHING, ONE = {}, {"-k2": 1.05}
SEVERAL = ONE | {"-k5": 1.2, "-k7": 1.1, "-k11": 0.8, "-k13": 0.95}
SMALL = ONE | {f"-k{number}": 1.015 for number in range(10, 18)}
TRUTHS = {"None": NOTHING, "5%": ONE, "5%, 10%, 20%": SEVERAL, "5%, eight of 1.5%": SMALL}
CASES = [
    # The search, its knobs, and the luck of a build
    ("auto", 20, 0.0),
    ("auto", 20, 0.015),
    ("auto", 20, 0.03),
    ("auto", 200, 0.015),
    ("mixed-fast", 20, 0.015),
    ("mixed-fast", 200, 0.015),
]


def rows(runs: int) -> Iterator[list]:
    for search, knobs, luck in CASES:
        space = switches(knobs)
        for name, truth in TRUTHS.items():
            outcomes = []
            for seed in range(FIRST_SEED, FIRST_SEED + runs):
                done = run(space, Device(multiplying(truth), seed, luck=luck), seed, search)
                won, (credited, builds) = done.winner.as_dict(), done.credit()
                idle = [bool(changes.keys() - truth.keys()) for changes in (won, credited)]
                outcomes.append([*idle, "-k2" in won, "-k2" in credited, builds])
            *shares, builds = map(fmean, zip(*outcomes, strict=True))
            shown = [f"{share:.0%}" for share in shares[: 4 if truth else 2]]
            shown += [""] * (4 - len(shown))
            yield [f"`{search}`", knobs, f"{luck:.1%}", name, *shown, f"{builds:.0f}"]


def main(runs: int = RUNS) -> None:
    idle, gain = ("Idle knob wins", "is credited"), ("5% gain wins", "is credited")
    table(["Search", "Knobs", "Luck", "True gains", *idle, *gain, "Rebuilds"], rows(runs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
