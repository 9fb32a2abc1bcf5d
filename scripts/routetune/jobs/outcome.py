"""Where a run stands, as the documents that users read."""

import os
from collections import Counter
from pathlib import Path

from routetune.files import Json, write_json
from routetune.jobs.run import Run
from routetune.report.results import publish_study
from routetune.space.route import Route
from routetune.study.trials import Trial

OUT_OF_TIME = "budget.seconds ran out"


class Outcome:
    def __init__(self, run: Run, skipped_because: str) -> None:
        self._run = run
        judge = run.judge()
        self.entries = sorted(run.ledger().entries, key=lambda entry: entry.index)
        self.trials = {
            entry.route: judge.trial(entry.route.id)
            or Trial(entry.route, "skipped", skipped_because)
            for entry in self.entries
        }

    @property
    def complete(self) -> bool:
        return all(trial.status != "skipped" for trial in self.trials.values())

    def publish(
        self,
        winner: Route,
        engine: Path,
        verdict: Json | None,
        effects: list[Json],
        unfinished: str | None,
        judged: bool = True,
    ) -> None:
        """`judged` says whether the verdict has seen all the trials."""
        run, space = self._run, self._run.space
        default = self.trials[space.baseline]
        decided = verdict or {"baseline_ms": default.time_ms, "best_ms": default.time_ms}
        manifest = run.store.manifest(winner.id)
        tried = [entry for entry in self.entries if self.trials[entry.route].status != "skipped"]
        study = {
            "name": run.name,
            "backend": run.settings.backend,
            "verdict": "default" if winner == space.baseline else "faster",
            "best_route": space.spell(winner),
            "changes": space.changes(winner),
            "fixed": space.baseline.as_dict(),
            "baseline_ms": decided["baseline_ms"],
            "best_ms": decided["best_ms"],
            "speedup": decided["baseline_ms"] / decided["best_ms"],
            "speedup_interval": decided.get("interval", [1.0, 1.0]),
            "builds": sum(not entry.inherited for entry in tried),
            "inherited": sum(entry.inherited for entry in tried),
            "engine": self._engine_file(engine),
            "mode": run.settings.mode,
            "policy": str(run.policy_file) if judged and run.settings.mode != "baseline" else None,
            "search": run.settings.search,
            "objective": run.settings.objective,
            "statuses": Counter(trial.status for trial in self.trials.values()),
            "unfinished": unfinished,
            "best_so_far": None if judged else self._best_so_far(default),
            "accuracy": {
                "metric": run.tolerance.metric,
                "loss": run.tolerance.loss(manifest["accuracy"]) if manifest else None,
                "threshold": run.tolerance.threshold,
                "unchecked": run.coverage.unchecked(manifest["accuracy"]) if manifest else [],
            },
            "confirmation": verdict and {key: verdict[key] for key in _CONFIRMATION},
            "shapes": decided.get("shapes", []),
            "notes": run.probed["notes"],
            "effects": effects,
            "environment": run.probed["environment"],
        }
        rows = [(entry, self.trials[entry.route]) for entry in self.entries]
        write_json(run.published, publish_study(study, space, run.store, rows))

    def _best_so_far(self, default: Trial) -> Json:
        eligible = (trial for trial in self.trials.values() if trial.eligible)
        best = min(eligible, key=lambda t: (t.time_ms, len(t.route.changes)), default=default)
        return {
            "route": self._run.space.spell(best.route),
            "changes": self._run.space.changes(best.route),
            "time_ms": best.time_ms,
            "engine": self._engine_file(self._run.store.engine(best.route.id)),
        }

    def _engine_file(self, folder: Path) -> str:
        return os.path.relpath(folder / str(self._run.prepared["engine_file"]))


_CONFIRMATION = ("race_ms", "duel_ms", "other_processes", "throttled_samples")
