"""Groups the trials that went wrong by what went wrong."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from routetune.files import Json, read_json_if_whole
from routetune.report.page.study import Study
from routetune.report.results import trial_file

# Figures and addresses vary within a cause. A quoted name or an exit status sets causes apart.
_FIGURE = re.compile(
    r"(?<!\w)'[^']*'|(?:status|signal) -?\d+|\b(0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)\b"
)


@dataclass(frozen=True)
class Cause:
    status: str
    text: str
    trials: list[Json]
    shared: dict[str, str]  # the changes that all of them have, and no route that passed
    log_tail: str | None  # of the first


def causes(study: Study) -> list[Cause]:
    """The most frequent first."""
    groups = defaultdict[tuple[str, str], list[Json]](list)
    for trial in study.trials:
        if trial["status"] != "ok":
            groups[trial["status"], _without_figures(_gist(trial["reason"]))].append(trial)
    passed = {pair for t in study.trials if t["status"] == "ok" for pair in t["changes"].items()}
    found = []
    for (status, pattern), trials in groups.items():
        gists = {_gist(trial["reason"]) for trial in trials}
        shared = {} if status == "skipped" else _shared(trials, passed)
        first = read_json_if_whole(trial_file(study.summary["name"], trials[0]["index"])) or {}
        text = gists.pop() if len(gists) == 1 else pattern
        found.append(Cause(status, text, trials, shared, first.get("log_tail")))
    return sorted(found, key=lambda cause: -len(cause.trials))


def _gist(reason: str) -> str:
    """The first line and, where that only announces a compiler's output, its first error."""
    first, *rest = reason.strip().splitlines() or [""]
    if first.endswith(":") and rest:
        return f"{first} {next((line for line in rest if 'error' in line), rest[0]).strip()}"
    return first


def _without_figures(text: str) -> str:
    return _FIGURE.sub(lambda match: "…" if match[1] else match[0], text)


def _shared(trials: Sequence[Json], passed: set[tuple[str, str]]) -> dict[str, str]:
    common = set.intersection(*(set(trial["changes"].items()) for trial in trials))
    return dict(sorted(common - passed))
