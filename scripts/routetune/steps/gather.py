"""Writes the summary, the table of trials and the page, over all studies."""

from routetune.files import read_json_if_whole
from routetune.jobs.run import GATHERED, Run, all_runs
from routetune.jobs.seal import write_seal
from routetune.report.results import publish_all

_CUT_SHORT = "The run was interrupted, or a job was killed, before this study had a new result."


def main(run: Run) -> None:
    runs, published, failures = all_runs(run.log), [], []
    for one in runs:
        if study := read_json_if_whole(one.published):
            published.append(study)
        # With no result, or with an earlier run's verdict, it must not pass for a success.
        cut_short = not study or (study["study"]["best_so_far"] and study["study"]["confirmation"])
        if error := one.error() or (cut_short and _CUT_SHORT):
            failures.append({"name": one.name, "error": error})
    written = publish_all(published, failures)
    write_seal(GATHERED, None if failures else [one.folder.name for one in runs], {}, written)
