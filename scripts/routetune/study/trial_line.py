"""The line that the console gets for a trial."""

from routetune.report.console import say
from routetune.report.wording import phrase
from routetune.space.route import Route
from routetune.study.study import Study
from routetune.study.trials import Trial

_LONGEST = 200


def label(study: Study, route: Route) -> str:
    """A route by its changes. The default route's own are those of its repair, if any."""
    space = study.declared_space if route == study.space.baseline else study.space
    if changes := space.changes(route):
        return phrase(changes, study.layout, space.baseline.as_dict())
    if study.settings.mode != "normal":
        return "the default route"
    applied = phrase(route.as_dict(), study.layout, {})
    return f"the policy {study.policy_file}" + f": {applied}" * bool(applied)


def announce(study: Study, index: int, trial: Trial, again: bool) -> None:
    """`again` says that the trial has had a line before, and has since had the full check."""
    time = "" if trial.time_ms is None else f"{trial.time_ms:.4g} ms"
    reason = trial.reason.splitlines()[0] if trial.reason else "checked in full" * again
    reason = reason if len(reason) <= _LONGEST else f"{reason[:_LONGEST]}…"
    if trial.refuted:
        check = "with the held-out samples" if study.workload.samples else "in the full check"
        reason = f"it passed the search's check, but {check}, {reason}"
    line = f"[{index:>3}] {trial.status:<10} {time:>10}  {label(study, trial.route)}"
    say(study.label(line + f" ({reason})" * bool(reason)))
