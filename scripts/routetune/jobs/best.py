"""Puts a study's winning engine in best/."""

from routetune.errors import MachineError
from routetune.files import Json, token, write_json
from routetune.jobs.room import files_of
from routetune.jobs.run import Run
from routetune.jobs.source import note_source, succession
from routetune.space.route import Route
from routetune.study.store import MANIFEST


def current_accuracy(run: Run, winner: Route) -> Json:
    """The record that is handed over with the engine."""
    trial = run.judge().trial(winner.id)
    accuracy: Json = (trial.record if trial else run.store.manifest(winner.id) or {})["accuracy"]
    return accuracy


def hand_over(run: Run, winner: Route, timed: Json) -> None:
    """A copy, not a link, so that nothing done to it can reach the store.

    Other samples or settings may give the same engine, so its manifest is always made anew.
    """
    stored = run.store.manifest(winner.id)
    if stored is None or stored["files"] != timed:
        raise MachineError("The winning engine changed after it was timed. Run again.")
    source, _ = succession(run)
    manifest = stored | {"accuracy": current_accuracy(run, winner), "source": source}
    write_json(draft := run.scratch / token(), manifest)
    # What is loaded first comes last, so that half an engine fails to load.
    names = sorted(timed, key=lambda name: name == run.prepared["engine_file"])
    engine = {f"best/{name}": run.store.engine(winner.id) / name for name in names}
    files = files_of(run)
    files.replace(
        engine | {f"best/{MANIFEST}": draft},
        stale=files.names("best"),
        known={f"best/{name}": file["sha256"] for name, file in timed.items()},
    )
    note_source(run.name, source)
    draft.unlink()
