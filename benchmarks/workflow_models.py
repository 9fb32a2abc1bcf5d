"""`auto` beside `mixed` on real models: ONNX Runtime on two cores, every knob."""

from statistics import fmean

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table
from routetune.space.precision import is_precision
from routetune.space.route import spell


def searches():
    for model in (real_models.minilm, real_models.resnet18):
        for search in ("mixed", "auto"):
            with fresh_project() as project:
                cost = measured_run(project, search=search, **model(project.folder))
                study = project.study
            low, high = study["speedup_interval"]
            yield [
                model.__name__,
                f"`{search}`",
                study["builds"],
                f"{cost.wall_s:.0f} s",
                f"{cost.peak_mb:.0f} MB",
                f"{study['speedup']:.2f}x ({low:.2f} to {high:.2f})",
                _named(study["changes"]),
            ]


def _named(changes):
    if len(changes) > 2:
        return f"{len(changes)} changes, {sum(map(is_precision, changes))} of them of precision"
    return f"`{spell(changes)}`" if changes else "the default"


def timing_cost():
    """Four sentences a batch make MiniLM a model of about 20 ms."""
    with fresh_project() as project:
        shapes = {"input_ids": "4x80"}
        measured_run(project, model=real_models.MINILM, shapes=shapes, search="fast")
        default_ms, rows = project.study["baseline_ms"], project.trials
    timed = [float(row["timing_s"]) for row in rows if not row["same_as"]]
    yield [
        f"{default_ms:.1f} ms",
        len(rows),
        f"{sum(timed) / len(rows):.2f} s",
        len(timed) - 1,
        f"{fmean(timed[1:]):.2f} s",
    ]


def main() -> None:
    table(["Model", "Search", "Builds", "Wall", "Peak memory", "Speedup", "Route"], searches())
    header = [
        "Default",
        "Routes",
        "Timing a route",
        "Distinct other engines",
        "Timing one of those",
    ]
    table(header, timing_cost())


if __name__ == "__main__":
    main()
