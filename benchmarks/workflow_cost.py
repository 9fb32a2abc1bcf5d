"""What the workflow itself costs and survives, with a stand-in trtexec that does no work."""

from random import Random

from benchmarks.runs import fresh_project, measured_run, table
from tests.kills import kill_at_random

KILLS = 50


def overhead():
    knobs = {f"-k{number}": ["off", "on"] for number in range(200)}
    for routes in (100, 1000):
        with fresh_project() as project:
            project.use_trtexec(knobs=knobs)
            first = measured_run(project, search="full", budget={"builds": routes})
            rerun = measured_run(project)
        yield [
            routes,
            f"{first.wall_s:.0f} s",
            f"{first.cpu_s / routes:.2f} s",
            f"{first.peak_mb:.0f} MB",
            f"{rerun.wall_s:.1f} s",
        ]


def kills():
    random, searches, landed, repeated = Random(1), 0, 0, 0
    while landed < KILLS:
        with fresh_project() as project:
            now = kill_at_random(project, KILLS - landed, random, knobs=24)  # raises on any loss
        searches, landed, repeated = searches + 1, landed + now[0], repeated + now[1]
    yield [landed, searches, repeated]


def main() -> None:
    table(["Routes", "Wall", "CPU a route", "Peak memory", "A rerun"], overhead())
    table(["Kills", "Searches, all finished whole", "Builds repeated"], kills())


if __name__ == "__main__":
    main()
