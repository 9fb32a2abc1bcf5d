"""Publishes what a study had measured when the run was interrupted or a job failed."""

from routetune.files import write_record
from routetune.study.best import hand_over
from routetune.study.documents import VerdictRecord
from routetune.study.outcome import Standing
from routetune.study.store import holds
from routetune.study.study import Study
from routetune.study.verdicts import stands, terms_of


def publish_partial(study: Study) -> None:
    why = "the run stopped at an error" if study.folder.failure() else "the run was interrupted"
    standing, winner = Standing(study, why), study.space.baseline
    if standing.trials[winner].status != "ok" or not study.store.manifest(winner.id):
        return
    # This run has proven nothing, so an earlier run's winner stands, or else the default.
    engine, best = study.store.engine(winner.id), study.home / "best"
    verdict = _earlier_verdict(study)
    eligible = {route.id: trial for route, trial in standing.trials.items() if trial.eligible}
    won = eligible.get(verdict["winner"]) if verdict else None
    if verdict and won and holds(best, verdict["files"][won.route.id]):
        # It is there already, but its manifest must have this run's losses.
        hand_over(study, study.store.engine(won.route.id), verdict, won)
        winner, engine = won.route, best
    else:
        verdict = None
    write_record(
        study.folder.published, standing.publish(winner, engine, verdict, why, judged=False)
    )


def _earlier_verdict(study: Study) -> VerdictRecord | None:
    """The study's last verdict, if it was reached on the same terms and its engines are whole."""
    latest = study.store.latest.read("latest")
    verdict = study.store.verdicts.read(latest["key"]) if latest else None
    if not latest or not verdict or study.space.baseline.id != latest["engines"][-1][0]:
        return None
    return verdict if verdict["terms"] == terms_of(study) and stands(study, verdict) else None
