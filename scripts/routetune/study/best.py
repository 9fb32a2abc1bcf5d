"""Puts a study's winning engine in best/."""

from pathlib import Path

from routetune.backends.base import MANIFEST
from routetune.files import token, write_json
from routetune.study.documents import Manifest, VerdictRecord
from routetune.study.room import files_of
from routetune.study.source import note_source, succession
from routetune.study.store import FORMAT
from routetune.study.study import Study
from routetune.study.terms import tuned_of
from routetune.study.trials import Trial


def hand_over(study: Study, engine: Path, verdict: VerdictRecord, winner: Trial) -> None:
    """A copy, not a link, so that nothing done to it can reach the store.

    Other samples or settings may give the same engine, so its manifest is always made anew.
    """
    (source, _), timed = succession(study), verdict["files"][winner.route.id]
    manifest = Manifest(
        format=FORMAT,
        files=timed,
        accuracy=winner.record["accuracy"],
        source=source,
        study=tuned_of(study, verdict, winner),
    )
    write_json(draft := study.folder.scratch / token(), manifest)
    # What is loaded first comes last, so that half an engine fails to load.
    names = sorted(timed, key=lambda name: name == study.prepared.engine_file)
    files = files_of(study)
    files.replace(
        {f"best/{name}": engine / name for name in names} | {f"best/{MANIFEST}": draft},
        stale=files.names("best"),
        known={f"best/{name}": file["sha256"] for name, file in timed.items()},
        kept={f"best/{name}": study.store.engine(winner.route.id) / name for name in names},
    )
    note_source(study.home, source)
    draft.unlink()
