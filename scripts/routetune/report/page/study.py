"""One study's summary and trials, with what several sections ask of them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

from routetune.report.caveats import UNSTEADY
from routetune.report.page.subject import Subject
from routetune.report.records import Row, Snippet, Summary
from routetune.space.precision import SCREEN


@dataclass(frozen=True)
class Study:
    summary: Summary
    trials: list[Row]
    folder: Path  # of its result files
    loading: Snippet
    subject: Subject = field(default_factory=Subject)

    @cached_property
    def default(self) -> Row:
        return next(trial for trial in self.trials if not trial["changes"])

    @cached_property
    def winner(self) -> Row:
        return next(trial for trial in self.trials if trial["route"] == self.summary["best_route"])

    @cached_property
    def built(self) -> list[Row]:
        """In the order of the search."""
        tried = (trial for trial in self.trials if trial["status"] != "skipped")
        return sorted(tried, key=lambda trial: (trial["round"], trial["index"]))

    @property
    def compared(self) -> bool:
        """Whether a verdict set the default route against others, so that there is a speedup."""
        return self.summary["mode"] == "tuning" and self.summary["confirmation"] is not None

    @property
    def drifted(self) -> bool:
        """Whether the default engine's time moved so far that the machine cannot have been idle."""
        ratio = self.summary["baseline_ms"] / time_of(self.default)
        return max(ratio, 1 / ratio) > UNSTEADY

    def role(self, trial: Row | None) -> str:
        if trial is self.default:
            return "applied" if self.summary["mode"] == "normal" else "default"
        return "winner" if trial is self.winner else ""


def time_of(trial: Row) -> float:
    """Of a trial that was timed."""
    return cast(float, trial["time_ms"])


def standing(trial: Row) -> str:
    """A trial's status, but with the reason that an `ok` one cannot win."""
    if trial["status"] != "ok" or trial["eligible"]:
        return trial["status"]
    return "one part" if SCREEN in trial["changes"] else "ruled out"
