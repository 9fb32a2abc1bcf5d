"""Writes the summary, the table of trials and the page, over all studies."""

from routetune.files import digests_of, read_record, write_record
from routetune.report.records import Failure, Findings
from routetune.study.contests import contests_of
from routetune.study.folders import Results
from routetune.study.records import Gathered, Published
from routetune.study.results import GATHERED_NAMES, publish_all
from routetune.study.study import Study

_CUT_SHORT = "The run was interrupted, or a job was killed, before this study had a new result."


def main(study: Study) -> None:
    gather(study.folder.results)


def gather(results: Results) -> None:
    runs, studies, failures = results.latest_runs(), list[Findings](), list[Failure]()
    for run in runs:
        if one := read_record(run.published, Published):
            studies.append({"study": one.study, "trials": one.trials, "loading": one.loading})
        # With no result, or with an earlier run's verdict, it must not pass for a success.
        cut_short = not one or (one.study["best_so_far"] and one.study["confirmation"])
        if error := run.failure() or (cut_short and _CUT_SHORT):
            failures.append({"name": run.path.name, "error": error})
    publish_all(results, studies, failures, contests_of(results))
    names = [] if failures else [run.path.name for run in runs]
    digests = digests_of(results.path / name for name in GATHERED_NAMES)
    write_record(results.gathered, Gathered(names, digests))
