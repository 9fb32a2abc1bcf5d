"""What the workflow itself costs and survives, with a stand-in trtexec that does no work."""

from random import Random

from benchmarks.runs import fresh_project, measured_run, table
from routetune.space.route import Route
from routetune.study.store import Store
from tests import models
from tests.kills import kill_at_random
from tests.workflow.test_onnx_models import QUICK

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


def large_rerun(routes=10_000):
    """Building so many would take a quarter of an hour, so one trial's record is copied."""
    knobs = {f"-k{number}": ["off", "on"] for number in range(200)}
    with fresh_project() as project:
        project.use_trtexec(knobs=knobs).run(search="full", budget={"builds": 2})
        store = Store(project.stored("trials")[0].parent)
        record = store.trials.read(project.trial(1)["route_id"])
        for index in range(2, routes):
            route = Route.of({f"-k{199 - bit}": "on" for bit in range(14) if index >> bit & 1})
            timing = record["timing"] | {"route_id": route.id}
            store.trials.write(route.id, record | {"route": route.as_dict(), "timing": timing})
        replay, rerun = measured_run(project, budget={"builds": routes}), measured_run(project)
        assert len(project.trials) == routes and len(project.calls("build")) == 2
    yield [routes, *(f"{cost.wall_s:.1f} s, {cost.peak_mb:.0f} MB" for cost in (replay, rerun))]


def many_studies():
    for count in (5, 50):
        with fresh_project() as project:
            model = models.save(models.mlp(), project.folder / "net.onnx")
            config = {"model": model, "shapes": {"x": f"[1:{count}]x32"}, "mode": "baseline"}
            first, rerun = measured_run(project, timing=QUICK, **config), measured_run(project)
        yield [count, f"{first.wall_s:.0f} s, {first.peak_mb:.0f} MB", f"{rerun.wall_s:.1f} s"]


def kills():
    random, searches, landed, repeated = Random(1), 0, 0, 0
    while landed < KILLS:
        with fresh_project() as project:
            now = kill_at_random(project, KILLS - landed, random, knobs=24)  # raises on any loss
        searches, landed, repeated = searches + 1, landed + now[0], repeated + now[1]
    yield [landed, searches, repeated]


def main() -> None:
    table(["Routes", "Wall", "CPU a route", "Peak memory", "A rerun"], overhead())
    table(["Routes", "From the store alone", "A rerun"], large_rerun())
    table(["Studies of one route", "The run", "A rerun"], many_studies())
    table(["Kills", "Searches, all finished whole", "Builds repeated"], kills())


if __name__ == "__main__":
    main()
