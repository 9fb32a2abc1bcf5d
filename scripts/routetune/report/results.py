"""Writes the result files: one for each trial, the table of them all, and the summary."""

import os
from collections.abc import Sequence
from pathlib import Path

from routetune.files import Json, read_json_if_whole, replacing, write_json
from routetune.schemas import problem
from routetune.space.route import spell
from routetune.space.space import Space
from routetune.study.ledger import Entry
from routetune.study.store import FORMAT, Store
from routetune.study.trials import Trial

RESULTS = Path("results")
SUMMARY, TABLE = RESULTS / "summary.json", RESULTS / "trials.csv"
_COLUMNS = (
    *("study", "index", "route", "status", "time_ms", "reason", "changes", "round", "loss"),
    *("median_ms", "mean_ms", "p90_ms", "p99_ms", "noise", "build_s", "timing_s", "engine_bytes"),
    *("memory_bytes", "route_id", "same_as", "format"),
)


def publish_trial(study: str, space: Space, store: Store, entry: Entry, trial: Trial) -> Json:
    route_id = trial.route.id
    record = (store.read("trials", route_id) if trial.record else None) or {}
    timing = record.get("timing")
    document = {
        "format": FORMAT,
        "study": study,
        "index": entry.index,
        "round": entry.round,
        "route": space.spell(trial.route),
        "route_id": route_id,
        "changes": space.changes(trial.route),
        "status": trial.status,
        "reason": trial.reason,
        "time_ms": trial.time_ms,
        "loss": trial.loss,
        "same_as": timing["route_id"] if timing and timing["route_id"] != route_id else None,
        "log": os.path.relpath(store.log(route_id)) if record else None,
    } | {
        key: record.get(key)
        for key in ("log_tail", "build_s", "engine_bytes", "memory_bytes", "accuracy", "timing")
    }
    path = RESULTS / study / "routes" / f"{entry.index}.json"
    if read_json_if_whole(path) != document:
        write_json(path, document)
    return document


def publish_study(
    study: Json, space: Space, store: Store, trials: Sequence[tuple[Entry, Trial]]
) -> Json:
    """Writes each trial's file, and gives what `publish_all` needs of the study."""
    rows = []
    for entry, trial in trials:
        document = _valid("trial", publish_trial(study["name"], space, store, entry, trial))
        flat = (document["timing"] or {}) | document | {"changes": spell(document["changes"])}
        flat["reason"] = _as_text(document["reason"])
        rows.append([flat.get(column) for column in _COLUMNS])
    current = {f"{entry.index}.json" for entry, _ in trials}
    for path in (RESULTS / study["name"] / "routes").glob("*.json"):
        if path.name not in current:
            path.unlink()
    return {"study": study, "rows": rows}


def publish_all(published: Sequence[Json], failures: Sequence[Json]) -> list[Path]:
    """Gives the files that it wrote."""
    import pandas as pd  # a trial's job imports this module too, and must start quickly

    rows = [row for one in published for row in one["rows"]]
    with replacing(TABLE) as temporary:
        pd.DataFrame(rows, columns=_COLUMNS, dtype=object).to_csv(temporary, index=False)
    summary = {"format": FORMAT, "studies": [one["study"] for one in published]}
    write_json(SUMMARY, _valid("summary", summary | {"failures": list(failures)}), indent=2)
    return [SUMMARY, TABLE]


def _valid(schema: str, document: Json) -> Json:
    if fault := problem(schema, document):
        raise AssertionError(f"A {schema} does not fit its schema. {fault}")
    return document


def _as_text(cell: str) -> str:
    """A reason may quote a model's names, which a spreadsheet must not take for a formula."""
    line = " ".join(cell.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
