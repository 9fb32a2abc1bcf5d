"""Writes the summary, the table of trials and the page, over all studies that have a result."""

from routetune.files import read_json_if_whole
from routetune.jobs.run import GATHERED, Run, all_runs
from routetune.jobs.seal import write_seal
from routetune.report.results import publish_all


def main(run: Run) -> None:
    runs, published, failures = all_runs(run.log), [], []
    for one in runs:
        if study := read_json_if_whole(one.published):
            published.append(study)
        if error := one.error():
            failures.append({"name": one.name, "error": error})
    if published:
        written = publish_all(published, failures)
        write_seal(GATHERED, [one.folder.name for one in runs], {}, written)
