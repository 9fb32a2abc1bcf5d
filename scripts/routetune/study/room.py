"""Makes sure, before anything is built, that a study's results would cost the user no file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from routetune.backends.base import MANIFEST, TIMING_CACHE
from routetune.config import texts_in
from routetune.files import read_json_if_whole, read_record
from routetune.search import SEARCHES
from routetune.study.policy import POLICY_CACHE
from routetune.study.records import Request
from routetune.study.results import GATHERED_NAMES, gathered_files, study_files
from routetune.study.source import succession
from routetune.study.study import Study
from routetune.written import Written


def check_room(study: Study) -> None:
    files = files_of(study)
    if indices := study.request.indices:
        files.check(f"routes/{index}.json" for index in indices)
    else:
        gathered_files(study.folder.results).check(GATHERED_NAMES)
        files.check(f"best/{name}" for name in _engine_names(study))
        files.check(["policy.json"] if study.settings.mode == "tuning" else [])
        if study.settings.mode == "tuning" and TIMING_CACHE in study.prepared.beside_engine:
            files.check([POLICY_CACHE])
    files.check(f"routes/{name}" for name in _route_names(study))
    if (news := succession(study)[1]) and not indices:
        study.say(news)
    files.adopt()  # here, and not in the trials' jobs, which run side by side


def files_of(study: Study, also_read: Iterable[str] | None = None) -> Written:
    """A study's results. What any study of the run reads is safe among them.

    `also_read` is from a step that runs without `prepare`, and stands for what that would list.
    """
    read = [*(also_read or ())]
    for run in study.folder.results.latest_runs():
        # Another study may not yet have listed what it reads, and any setting may name a file.
        if request := read_record(run.request, Request):
            read += texts_in(request.config)
        if also_read is None:
            read += (read_json_if_whole(run.workload) or {}).get("stamps", ())
    paths = filter(os.path.isfile, map(os.path.expanduser, set(read)))
    return study_files(study.home, {Path(os.path.realpath(path)) for path in paths})


def _engine_names(study: Study) -> Iterator[str]:
    yield from (study.prepared.engine_file, MANIFEST)
    best = study.home / "best"
    for pattern in study.prepared.beside_engine:
        yield from (str(path.relative_to(best)) for path in best.glob(pattern))


def _route_names(study: Study) -> Iterator[str]:
    """Of the files that are there, those whose index the search may come to."""
    # `auto` also takes over stored trials, and screens each route on a part.
    reach = 2 * study.space.count("full") + len(study.store.trials.names())
    reach = SEARCHES[study.settings.search].index_limit(study.space) or reach
    yield "0.json"
    for path in (study.home / "routes").glob("[1-9]*.json"):
        if path.stem.isdecimal() and int(path.stem) < reach:
            yield path.name
