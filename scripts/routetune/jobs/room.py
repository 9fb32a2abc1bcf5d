"""Makes sure, before anything is built, that a study's results would cost the user no file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from routetune.files import read_json_if_whole
from routetune.jobs.run import Run, all_runs
from routetune.jobs.source import succession
from routetune.report.results import GATHERED_NAMES, RESULTS, gathered_files, study_files
from routetune.study.store import MANIFEST
from routetune.written import Written


def check_room(run: Run) -> None:
    files = files_of(run)
    if indices := run.request["indices"]:
        files.check(f"routes/{index}.json" for index in indices)
    else:
        gathered_files().check(GATHERED_NAMES)
        files.check(f"best/{name}" for name in _engine_names(run))
        files.check(["policy.json"] if run.settings.mode == "tuning" else [])
    files.check(f"routes/{name}" for name in _route_names(run))
    if (news := succession(run)[1]) and not indices:
        run.say(news)
    files.adopt()  # here, and not in the trials' jobs, which run side by side


def files_of(run: Run, also_read: Iterable[str] | None = None) -> Written:
    """A study's results. What any study of the run reads is safe among them.

    `also_read` is from a step that runs without `prepare`, and stands for what that would list.
    """
    runs = all_runs(run.log)
    read = [text for one in runs for text in _texts(one.request["config"])]
    for one in runs if also_read is None else ():
        read += (read_json_if_whole(one.folder / "workload.json") or {}).get("stamps", ())
    paths = filter(os.path.isfile, map(os.path.expanduser, {*read, *(also_read or ())}))
    return study_files(run.name, {Path(os.path.realpath(path)) for path in paths})


def _texts(setting: object) -> Iterator[str]:
    """Any may name a file. Another study may not yet have listed what it reads."""
    if isinstance(setting, str):
        yield from (setting, setting.partition("=")[2])
    elif isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from _texts(item)


def _engine_names(run: Run) -> Iterator[str]:
    yield from (run.prepared["engine_file"], MANIFEST)
    best = RESULTS / run.name / "best"
    for pattern in run.prepared["beside_engine"]:
        yield from (str(path.relative_to(best)) for path in best.glob(pattern))


def _route_names(run: Run) -> Iterator[str]:
    """Of the files that are there, those whose index the search may come to."""
    # `auto` also takes over stored trials, and screens each route on a part.
    reach = 2 * run.space.count("full") + len(run.store.names("trials"))
    if run.settings.search == "fast":
        reach = run.space.count("fast")
    yield "0.json"
    for path in (RESULTS / run.name / "routes").glob("[1-9]*.json"):
        if path.stem.isdecimal() and int(path.stem) < reach:
            yield path.name
