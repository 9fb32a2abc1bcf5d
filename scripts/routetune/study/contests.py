"""Finds the studies that tune one model on several back ends, and the result of their contest."""

from routetune.files import digests_of, read_record
from routetune.report.records import Contest
from routetune.study.folders import Results, RunFolder
from routetune.study.records import Contested, Request
from routetune.study.study import required


def entrants_of(first: RunFolder) -> list[RunFolder]:
    name = _contest_name(first)
    return [run for run in first.results.latest_runs() if _contest_name(run) == name]


def contests_of(results: Results) -> list[Contest]:
    """Those that are of the latest run's studies, as they are now."""
    found = []
    for run in results.latest_runs():
        if (done := read_record(run.contest, Contested)) and _contest_name(run):
            now = digests_of(entrant.published for entrant in entrants_of(run))
            found += [done.contest] * (now == done.published)
    return found


def _contest_name(run: RunFolder) -> str | None:
    return required(run.request, Request).settings.contest
