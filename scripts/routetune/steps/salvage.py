"""Publishes what each study had measured when the run was interrupted or a job failed."""

from contextlib import suppress

from routetune.errors import ConfigError
from routetune.files import Json
from routetune.jobs.best import hand_over
from routetune.jobs.outcome import Outcome
from routetune.jobs.run import Run, all_runs
from routetune.report.results import RESULTS
from routetune.steps import gather
from routetune.steps.verdict import stands, terms_of
from routetune.study.store import holds


def main(run: Run) -> None:
    for one in all_runs(run.log):
        if (one.folder / "ledger.json").exists() and not one.published.exists():
            with suppress(ConfigError):  # a file in one study's way must not cost the summary
                _salvage(one)
    with suppress(ConfigError):  # nor hide the error that stopped the run
        gather.main(run)


def _salvage(run: Run) -> None:
    why = "the run stopped at an error" if run.error() else "the run was interrupted"
    outcome = Outcome(run, why)
    winner = run.space.baseline
    if outcome.trials[winner].status != "ok" or not run.store.manifest(winner.id):
        return
    # This run has proven nothing, so an earlier run's winner stands, or else the default.
    engine, best = run.store.engine(winner.id), RESULTS / run.name / "best"
    verdict = _earlier_verdict(run)
    eligible = {route.id: route for route, trial in outcome.trials.items() if trial.eligible}
    won = eligible.get(verdict["winner"]) if verdict else None
    if verdict and won and holds(best, {"files": verdict["files"][won.id]}):
        hand_over(run, won, verdict["files"][won.id])  # for its manifest
        winner, engine = won, best
    else:
        verdict = None
    outcome.publish(winner, engine, verdict, effects=[], unfinished=why, judged=False)


def _earlier_verdict(run: Run) -> Json | None:
    """The study's last verdict, if it was reached on the same terms and its engines are whole."""
    latest = run.store.read("verdicts", "latest")
    verdict = run.store.read("verdicts", latest["key"]) if latest else None
    if not latest or not verdict or run.space.baseline.id != latest["engines"][-1][0]:
        return None
    same = verdict["terms"] == terms_of(run)
    return verdict if same and stands(run, verdict) else None
