"""Where a run stands, as the documents that users read."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from routetune.backends import BACKENDS
from routetune.report.records import BestSoFar, Retimed, Summary
from routetune.report.wording import sentences
from routetune.space.precision import ROOT, is_precision
from routetune.space.route import Route
from routetune.study.documents import VerdictRecord
from routetune.study.evidence import evidence
from routetune.study.forgone import forgone
from routetune.study.records import Published
from routetune.study.results import publish_trials
from routetune.study.study import Study
from routetune.study.trial_line import label
from routetune.study.trials import Trial

OUT_OF_TIME = "budget.seconds ran out"
OUT_OF_REBUILDS = "budget.rebuilds ran out"


class Standing:
    def __init__(self, study: Study, skipped_because: str) -> None:
        self._study = study
        judge = study.judge()
        self.state = study.search_state()
        self.entries = sorted(self.state.entries, key=lambda entry: entry.index)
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
        verdict: VerdictRecord | None,
        unfinished: str | None,
        judged: bool = True,
    ) -> Published:
        """Writes each trial's file. `judged` says whether the verdict has seen all the trials."""
        study, space = self._study, self._study.space
        repair = study.repair
        default = self.trials[space.baseline]
        decided: Mapping[str, Any] = verdict or {
            "baseline_ms": default.time_ms,
            "best_ms": default.time_ms,
        }
        tried = [entry for entry in self.entries if self.trials[entry.route].status != "skipped"]
        won, min_gain = self.trials[winner], study.settings.min_gain
        barred = forgone(space, self.trials.values(), default, won, min_gain) if verdict else None
        if barred:
            barred["in_words"] = label(study, space.make(barred["changes"]))
        summary: Summary = {
            "name": study.name,
            "backend": study.settings.backend,
            "verdict": "default" if winner == space.baseline else "faster",
            "best_route": space.spell(winner),
            "changes": space.changes(winner),
            "fixed": space.baseline.as_dict(),
            "baseline_ms": decided["baseline_ms"],
            "best_ms": decided["best_ms"],
            "speedup": decided["baseline_ms"] / decided["best_ms"],
            "speedup_interval": decided.get("interval", [1.0, 1.0]),
            "builds": sum(not entry.inherited for entry in tried)
            + (repair.builds if repair else 0),
            "inherited": sum(entry.inherited for entry in tried),
            "engine": self._engine_file(engine),
            "mode": study.settings.mode,
            "policy": str(study.policy_file)
            if judged and study.settings.mode != "baseline"
            else None,
            "search": study.settings.search,
            "objective": study.settings.objective,
            "statuses": Counter(trial.status for trial in self.trials.values()),
            "unfinished": unfinished,
            "best_so_far": None if judged else self._best_so_far(default),
            "accuracy": evidence(study, won, self.trials.values()),
            "repair": {"reason": repair.reason, "changes": repair.changes} if repair else None,
            "confirmation": msgspec.convert(verdict, Retimed | None),
            "shapes": decided.get("shapes", []),
            "notes": study.probed.setup.notes,
            "effects": msgspec.to_builtins(self.state.effects) if judged else [],
            "environment": study.probed.environment,
            "credited": decided.get("credited", {}),
            "credit": decided.get("credit"),
            "forgone": barred,
            "busy_trials": sum(trial.busy for trial in self.trials.values()),
            "in_words": sentences(winner.as_dict(), study.layout, study.knobs),
            "precision_needs": self._precision_needs(),
        }
        rows = [(entry, self.trials[entry.route]) for entry in self.entries]
        loading = BACKENDS[study.settings.backend].loading(Path(self._engine_file(engine)))
        return Published(summary, publish_trials(study.home, space, study.store, rows), loading)

    def _best_so_far(self, default: Trial) -> BestSoFar:
        eligible = (trial for trial in self.trials.values() if trial.eligible)
        best = min(eligible, key=lambda t: (t.time_ms, len(t.route.changes)), default=default)
        return {
            "route": self._study.space.spell(best.route),
            "changes": self._study.space.changes(best.route),
            "time_ms": best.time_ms,
            "engine": self._engine_file(self._study.store.engine(best.route.id)),
            "in_words": label(self._study, best.route),
        }

    def _precision_needs(self) -> list[str]:
        study, workload = self._study, self._study.workload
        if study.settings.mode != "tuning" or ROOT not in study.knobs:
            return []
        named = any(is_precision(term.name) for term in study.space.terms)
        lacking = {
            "inputs": not (workload.lossy or workload.samples),
            "threshold": workload.threshold is None,
            "routes": study.prepared.expression is not None and not named,
        }
        return [key for key, is_lacking in lacking.items() if is_lacking]

    def _engine_file(self, folder: Path) -> str:
        return os.path.relpath(folder / self._study.prepared.engine_file)
