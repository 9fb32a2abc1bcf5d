"""Writes the result files: one for each trial, the table, the summary and the page."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from routetune.files import Json, json_text, write_json
from routetune.report import earlier
from routetune.report.table import COLUMNS, write_table
from routetune.schemas import problem
from routetune.space.space import Space
from routetune.study.ledger import Entry
from routetune.study.store import FORMAT, Store
from routetune.study.trials import Trial
from routetune.written import Written

RESULTS = Path("results")
SUMMARY, TABLE, PAGE = RESULTS / "summary.json", RESULTS / "trials.csv", RESULTS / "report.html"
GATHERED_NAMES = (PAGE.name, TABLE.name, SUMMARY.name)
_DRAFTS = RESULTS / ".runs" / "drafts"


def gathered_files() -> Written:
    return Written(RESULTS, earlier.of_results)


def study_files(study: str, reading: Collection[Path] = ()) -> Written:
    return Written(RESULTS / study, earlier.of_study, reading)


def trial_file(study: str, index: int) -> Path:
    return RESULTS / study / "routes" / f"{index}.json"


def publish_trial(study: str, space: Space, store: Store, entry: Entry, trial: Trial) -> Json:
    route_id = trial.route.id
    record = (store.read("trials", route_id) if trial.record else None) or {}
    record |= {"accuracy": trial.record.get("accuracy")} if record else {}  # with all samples'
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
    study_files(study).write(f"routes/{entry.index}.json", json_text(document))
    return document


def publish_study(
    study: Json, space: Space, store: Store, trials: Sequence[tuple[Entry, Trial]]
) -> Json:
    """Writes each trial's file, and gives what `publish_all` needs of the study."""
    rows = []
    for entry, trial in trials:
        document = _valid("trial", publish_trial(study["name"], space, store, entry, trial))
        flat = (document["timing"] or {}) | document
        rows.append({column: flat.get(column) for column in COLUMNS} | {"eligible": trial.eligible})
    files, current = study_files(study["name"]), {f"routes/{e.index}.json" for e, _ in trials}
    files.remove(name for name in files.names("routes") if name not in current)
    return {"study": study, "trials": rows}


def publish_all(published: Sequence[Json], failures: Sequence[Json]) -> list[Path]:
    """Gives the files that it wrote."""
    from routetune.report.page.render import write_page  # a trial's job must start quickly

    (files := gathered_files()).check(GATHERED_NAMES)
    files.remove(GATHERED_NAMES)  # while the drafts are still those that they were copied from
    write_table(_DRAFTS / TABLE.name, (trial for one in published for trial in one["trials"]))
    summary = {"format": FORMAT, "studies": [one["study"] for one in published]}
    summary = _valid("summary", summary | {"failures": list(failures)})
    write_json(_DRAFTS / SUMMARY.name, summary, indent=2)
    write_page(_DRAFTS / PAGE.name, published, failures)
    files.replace({name: _DRAFTS / name for name in GATHERED_NAMES})
    return [SUMMARY, TABLE, PAGE]


def _valid(schema: str, document: Json) -> Json:
    if fault := problem(schema, document):
        raise AssertionError(f"A {schema} does not fit its schema. {fault}")
    return document
