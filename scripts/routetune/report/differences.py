"""What `compare` has found, as lines of text."""

from collections.abc import Iterable, Iterator, Sequence

from routetune.files import Json

FORMAT = 1
REGRESSION, INCOMPARABLE = "regression", "incomparable"
STATUSES = {REGRESSION: 1, INCOMPARABLE: 3, "faster": 0, "same": 0}  # the gravest first
_MOST_KNOBS = 12
_ENDINGS = {
    REGRESSION: "There is a regression",
    INCOMPARABLE: "Not everything can be compared",
}
_SPEEDS = {
    REGRESSION: "slower beyond noise",
    "faster": "faster beyond noise",
    "same": "within noise",
}
_BASES = {
    "speedups": "That is by their speedups, since both were timed beside the same default route.",
    "times": "That is by their times in different runs, so any change in the machine is in it.",
}
Row = Sequence[str]


def worst(outcomes: Iterable[str]) -> str:
    return min(outcomes, key=list(STATUSES).index)


def describe(found: Json) -> str:
    lines = []
    for study in found["studies"]:
        lines += [_title(study), *_table(list(_rows(study)))]
        lines += [f"  {sentence}" for sentence in (*_sentences(study), *study["notes"])] + [""]
    if found["added"]:
        lines.append(f"Only {found['after']} has {', '.join(found['added'])}.")
    ending = "Nothing has regressed"
    if (outcome := found["outcome"]) in _ENDINGS:
        titles = (_title(study) for study in found["studies"] if study["outcome"] == outcome)
        ending = f"{_ENDINGS[outcome]}: {', '.join(titles)}"
    return "\n".join([*lines, f"{ending}."])


def _title(study: Json) -> str:
    return " -> ".join(dict.fromkeys(study["names"]))


def _rows(study: Json) -> Iterator[Row]:
    if "speed" not in study:
        return
    speed, accuracy, knobs = study["speed"], study["accuracy"], list(study["knobs"].items())
    yield "", "before", "after"
    yield "time", *(f"{ms:.4g} ms" for ms in speed["best_ms"])
    yield "speedup", *map(_speedup, speed["speedup"], speed["speedup_interval"])
    yield f"{accuracy['metric']} loss", *map(_loss, accuracy["loss"], accuracy["threshold"])
    yield "samples", *(f"{count:,}" if count else "not recorded" for count in accuracy["samples"])
    for name, values in study["environment"].items():
        yield name, *(value or "-" for value in values)
    for name, values in knobs[:_MOST_KNOBS]:
        yield name, *(value or "(default)" for value in values)


def _speedup(speedup: float | None, interval: list[float] | None) -> str:
    if speedup is None or interval is None:
        return "not measured"
    return f"{speedup:.2f}x" + " ({:.2f} to {:.2f})".format(*interval) * (speedup != 1)


def _loss(loss: float | None, limit: float | None) -> str:
    figure = "not recorded" if loss is None else f"{loss:.3g}"
    return figure if limit is None else f"{figure} (limit {limit:g})"


def _table(rows: list[Row]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]


def _sentences(study: Json) -> Iterator[str]:
    if "speed" not in study:
        return
    speed, accuracy, knobs = study["speed"], study["accuracy"], len(study["knobs"])
    if knobs > _MOST_KNOBS:
        yield f"{knobs - _MOST_KNOBS} more knobs have changed, which --json lists."
    elif not knobs:
        yield "No knob has changed."
    if speed["outcome"] == INCOMPARABLE:
        yield f"The speeds cannot be compared, since {speed['reason']}."
    else:
        yield (
            f"After has {speed['ratio']:.2f}x the speed of before "
            + "(95% interval {:.2f} to {:.2f}), ".format(*speed["interval"])
            + f"which is {_SPEEDS[speed['outcome']]}."
        )
        yield _BASES[speed["basis"]]
    if reason := accuracy.get("reason"):
        yield f"Accuracy: {reason}."
