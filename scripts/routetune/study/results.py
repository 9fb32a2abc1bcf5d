"""Writes the result files: one for each trial, the table, the summary and the page."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from routetune.files import Json, json_text, write_json
from routetune.report.records import Contest, Failure, Findings, Row
from routetune.report.table import COLUMNS, write_table
from routetune.schemas import problem
from routetune.space.space import Space
from routetune.study import earlier
from routetune.study.folders import Results
from routetune.study.records import Entry
from routetune.study.store import FORMAT, Store
from routetune.study.trials import Trial
from routetune.written import Written

GATHERED_NAMES = PAGE, TABLE, SUMMARY = "report.html", "trials.csv", "summary.json"


def gathered_files(results: Results) -> Written:
    return Written(results.path, earlier.of_results)


def study_files(home: Path, reading: Collection[Path] = ()) -> Written:
    return Written(home, earlier.of_study, reading)


def publish_trial(home: Path, space: Space, store: Store, entry: Entry, trial: Trial) -> Json:
    route_id = trial.route.id
    record: Json = {**((store.trials.read(route_id) if trial.record else None) or {})}
    record |= {"accuracy": trial.record.get("accuracy")} if record else {}  # with all samples'
    timing = record.get("timing")
    document = {
        "format": FORMAT,
        "study": home.name,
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
    study_files(home).write(f"routes/{entry.index}.json", json_text(document))
    return document


def publish_trials(
    home: Path, space: Space, store: Store, trials: Sequence[tuple[Entry, Trial]]
) -> list[Row]:
    """Writes each trial's file, and gives its row of the table."""
    rows = []
    for entry, trial in trials:
        document = _valid("trial", publish_trial(home, space, store, entry, trial))
        flat = (document["timing"] or {}) | document
        rows.append({column: flat.get(column) for column in COLUMNS} | {"eligible": trial.eligible})
    files, current = study_files(home), {f"routes/{e.index}.json" for e, _ in trials}
    files.remove(name for name in files.names("routes") if name not in current)
    return cast(list[Row], rows)


def publish_all(
    results: Results,
    published: Sequence[Findings],
    failures: Sequence[Failure],
    contests: Sequence[Contest] = (),
) -> None:
    from routetune.report.page.render import write_page  # a trial's job must start quickly

    drafts = results.runs / ".drafts"
    gathered_files(results).check(GATHERED_NAMES)
    withdraw_summary(results)  # while the drafts are still those that it was copied from
    write_table(drafts / TABLE, (trial for one in published for trial in one["trials"]))
    summary = {"format": FORMAT, "studies": [one["study"] for one in published]}
    summary = _valid("summary", summary | {"failures": list(failures), "contests": list(contests)})
    write_json(drafts / SUMMARY, summary, indent=2)
    write_page(drafts / PAGE, published, failures, results.path, contests)
    gathered_files(results).replace({name: drafts / name for name in GATHERED_NAMES})


def withdraw_summary(results: Results) -> None:
    """The studies' own files stay, so the next good run only has to gather them again."""
    with suppress(FileNotFoundError):  # another study's job is doing the same
        gathered_files(results).remove(GATHERED_NAMES)
    results.gathered.unlink(missing_ok=True)


def _valid(schema: str, document: Json) -> Json:
    if fault := problem(schema, document):
        raise AssertionError(f"A {schema} does not fit its schema. {fault}")
    return document
