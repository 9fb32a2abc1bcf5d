"""Replaces a default route that is inaccurate, or does not build or load, by one that works.

Each candidate is tried as the default route, with its changes fixed. The search then starts from
the last one, so all that follows is as for a user who had fixed those knobs.
"""

from contextlib import suppress

from routetune.errors import ConfigError
from routetune.files import Json, read_json_if_whole, write_json
from routetune.jobs.run import Run
from routetune.search.repair import Changes, repair
from routetune.space.constraints import Constraints
from routetune.space.route import Route, spell

_MOST_BUILDS = 64  # unless budget.builds says otherwise


def settle_default(run: Run) -> bool:
    """Chooses the default route of the next wave. Says whether that starts the search anew."""
    before, state = run.repair, _Repair(run).state()
    if state == before:
        return False
    write_json(run.folder / "repair.json", state)
    run.repair = state
    vars(run).pop("space", None)
    if state and not before:
        run.say(
            f"the default route cannot be used, so one that works is sought: {state['reason']}."
        )
    if state.get("done"):
        run.say(f"{spell(state['changes'])} makes it work, and is fixed in every route.")
    return True


class _Repair:
    def __init__(self, run: Run) -> None:
        self._run, self._space = run, run.declared_space
        self._tried: dict[Route, bool] = {}

    def state(self) -> Json:
        """Empty while the default route works, or has yet to be tried."""
        run, default = self._run, self._space.baseline
        trial, failures = run.judge(default).trial(default.id), self._failures(default)
        if trial.status == "ok" if trial else not failures:
            return {}
        reason = trial.reason if trial else failures[0]["reason"]
        chosen = run.settings.mode != "tuning" or run.policies.is_lossy(default.as_dict())
        if chosen or not run.probed["repairable"]:
            raise self._refusal(reason, trial is not None, "")
        known = run.store.read("repairs", default.id)
        if known and self._works(known["changes"]):
            return {key: known[key] for key in ("changes", "builds")} | {
                "reason": reason,
                "done": True,
            }
        changes, done = self._search()
        if done and not changes:
            others = f" None of {len(self._tried)} other routes works." * bool(self._tried)
            raise self._refusal(reason, trial is not None, others)
        if done and trial is None and len(failures) < 2:
            changes, done = {}, False  # the machine works now, and may have been the cause
        state = {"changes": changes, "builds": len(self._tried), "reason": reason, "done": done}
        if done and self._in_budget():
            run.store.write("repairs", default.id, state)
        return state

    def _search(self) -> tuple[Changes, bool]:
        """The changes to try next or, if that is all, the fewest that have worked."""
        fixed = {term.name for term in self._space.terms if term.fixed}
        knobs = [k for k in self._run.knobs.values() if k.risk == "safe" and k.name not in fixed]
        asking, best = repair(knobs), Changes()
        with suppress(StopIteration):
            changes = next(asking)
            while (works := self._works(changes)) is not None:
                best = changes if works and len(changes) <= len(best or changes) else best
                changes = asking.send(works)
            if self._in_budget() and not (best and self._run.out_of_time()):
                return changes, False
        return best, True

    def _in_budget(self) -> bool:
        return 1 + len(self._tried) < (self._run.settings.budget.builds or _MOST_BUILDS)

    def _works(self, changes: Changes) -> bool | None:
        """None where it has yet to be tried."""
        run, space = self._run, self._space.fixing(changes, self._run.knobs)
        conditions, route = [*run.settings.constraints, *run.probed["constraints"]], space.baseline
        if Constraints(conditions, run.knobs, space).broken(space.values(route)):
            return False
        trial = run.judge(route).trial(route.id)
        if trial is None and not self._failures(route):
            return None
        self._tried[route] = trial is not None and trial.status == "ok"
        return self._tried[route]

    def _failures(self, route: Route) -> list[Json]:
        return list((read_json_if_whole(self._run.failures(route.id)) or {}).get("failures", []))

    def _refusal(self, reason: str, built: bool, others: str) -> ConfigError:
        if not built:
            tail = self._failures(self._space.baseline)[0]["log_tail"]
            ending = f" Its log ends:\n{tail}" if tail else ""
            return ConfigError(f"The default route itself fails: {reason}.{others}{ending}")
        if self._run.settings.mode == "normal":
            return ConfigError(
                f"The policy fails the accuracy check on this model: {reason}. "
                "Tune the model anew, with mode: tuning."
            )
        return ConfigError(
            f"The default route itself fails the accuracy check: {reason}.{others} "
            "Check the inputs and references, or set a threshold that it meets."
        )
