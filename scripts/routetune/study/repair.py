"""Replaces a default route that is inaccurate, or does not build or load, by one that works.

Each candidate is tried as the default route, with its changes fixed. The search then starts from
the last one, so all that follows is as for a user who had fixed those knobs.
"""

from contextlib import suppress

from routetune.errors import ConfigError
from routetune.files import write_record
from routetune.search.repair import Changes, repair
from routetune.space.constraints import Constraints
from routetune.space.route import Route, spell
from routetune.study.documents import TrialRecord
from routetune.study.records import Repair
from routetune.study.study import Study

_MOST_BUILDS = 64  # unless budget.builds says otherwise


def settle_default(study: Study) -> bool:
    """Chooses the default route of the next wave. Says whether that starts the search anew."""
    before, state = study.repair, _Repair(study).state()
    if state == before:
        return False
    write_record(study.folder.repair, state)
    study.repair = state
    vars(study).pop("space", None)
    if state and not before:
        study.say(f"the default route cannot be used, so one that works is sought: {state.reason}.")
    if state and state.done:
        study.say(f"{spell(state.changes)} makes it work, and is fixed in every route.")
    return True


class _Repair:
    def __init__(self, study: Study) -> None:
        self._study, self._space = study, study.declared_space
        self._tried: dict[Route, bool] = {}

    def state(self) -> Repair | None:
        """None while the default route works, or has yet to be tried."""
        study, default = self._study, self._space.baseline
        trial, failure = study.judge(default).trial(default.id), self._failure(default)
        if trial.status == "ok" if trial else not failure:
            return None
        reason = trial.reason if trial else failure["reason"]
        chosen = study.settings.mode != "tuning" or study.policies.is_lossy(default.as_dict())
        if chosen or not study.probed.setup.repairable:
            raise self._refusal(reason, trial is not None, "")
        known = study.store.repairs.read(default.id)
        if known and self._works(known["changes"]):
            return Repair(known["changes"], known["builds"], reason, done=True)
        changes, done = self._search()
        if done and not changes:
            others = f" None of {len(self._tried)} other routes works." * bool(self._tried)
            raise self._refusal(reason, trial is not None, others)
        if done and trial is None and failure["attempts"] < 2:
            changes, done = {}, False  # the machine works now, and may have been the cause
        if done and self._in_budget():
            study.store.repairs.write(default.id, {"changes": changes, "builds": len(self._tried)})
        return Repair(changes, len(self._tried), reason, done)

    def _search(self) -> tuple[Changes, bool]:
        """The changes to try next or, if that is all, the fewest that have worked."""
        fixed = {term.name for term in self._space.terms if term.fixed}
        knobs = [k for k in self._study.knobs.values() if k.risk == "safe" and k.name not in fixed]
        asking, best = repair(knobs), Changes()
        with suppress(StopIteration):
            changes = next(asking)
            while (works := self._works(changes)) is not None:
                best = changes if works and len(changes) <= len(best or changes) else best
                changes = asking.send(works)
            if self._in_budget() and not (best and self._study.out_of_time()):
                return changes, False
        return best, True

    def _in_budget(self) -> bool:
        return 1 + len(self._tried) < (self._study.settings.budget.builds or _MOST_BUILDS)

    def _works(self, changes: Changes) -> bool | None:
        """None where it has yet to be tried."""
        study, space = self._study, self._space.fixing(changes, self._study.knobs)
        conditions, route = (
            [*study.settings.constraints, *study.probed.setup.constraints],
            space.baseline,
        )
        if Constraints(conditions, study.knobs, space).broken(space.values(route)):
            return False
        trial = study.judge(route).trial(route.id)
        if trial is None and not self._failure(route):
            return None
        self._tried[route] = trial is not None and trial.status == "ok"
        return self._tried[route]

    def _failure(self, route: Route) -> TrialRecord:
        """As a default route, or empty. It lasts for this run: the machine may be at fault."""
        record = self._study.timing_json(route)
        return record if "attempts" in record else TrialRecord()

    def _refusal(self, reason: str, built: bool, others: str) -> ConfigError:
        if not built:
            tail = self._failure(self._space.baseline)["log_tail"]
            ending = f" Its log ends:\n{tail}" if tail else ""
            return ConfigError(f"The default route itself fails: {reason}.{others}{ending}")
        if self._study.settings.mode == "normal":
            return ConfigError(
                f"The policy fails the accuracy check on this model: {reason}. "
                "Tune the model anew, with `routetune tune` or mode: tuning."
            )
        return ConfigError(
            f"The default route itself fails the accuracy check: {reason}.{others} "
            "Check the inputs and references, or set a threshold that it meets."
        )
