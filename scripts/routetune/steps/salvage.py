"""Publishes what a run had measured when it was interrupted or a job failed."""

from routetune.jobs.outcome import Outcome
from routetune.jobs.run import Run


def main(run: Run) -> None:
    failed = (run.folder / "error.txt").exists()
    outcome = Outcome(run, "the run stopped at an error" if failed else "the run was interrupted")
    baseline = run.space.baseline
    if outcome.trials[baseline].status == "ok" and run.store.manifest(baseline.id):
        # Nothing is proven yet, so the default stands, and an earlier run's best/ is left alone.
        outcome.publish(baseline, run.store.engine(baseline.id), verdict=None, effects=[])
