"""Every trial as data, which the page's script sorts, filters and shows a screenful at a time."""

from routetune.report.page.study import Study, standing
from routetune.space.route import spell

_LONGEST_REASON = 400  # the trial's own file has all of it


def listing(study: Study) -> list[list[object]]:
    """The cells are in the order of the table's headings. The trial's role and reason follow."""
    default_ms = study.default["time_ms"]
    return [
        [
            trial["index"],
            trial["round"],
            standing(trial),
            _short(trial["time_ms"]),
            _short(trial["time_ms"] and default_ms / trial["time_ms"]),
            _short(trial["loss"]),
            _short(trial["build_s"]),
            _short(trial["engine_bytes"] and trial["engine_bytes"] / 1e6),
            spell(trial["changes"]),
            study.role(trial),
            trial["reason"][:_LONGEST_REASON],
        ]
        for trial in study.trials
    ]


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")
