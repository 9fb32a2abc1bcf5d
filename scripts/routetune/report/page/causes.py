"""Groups the trials that went wrong by what went wrong."""

import re
from collections import defaultdict
from dataclasses import dataclass

from routetune.files import read_json_if_whole
from routetune.report.page.study import Study
from routetune.report.records import Row

_MOST = 20
# Figures and addresses vary within a cause. A quoted name or an exit status sets causes apart.
_FIGURE = re.compile(
    r"(?<!\w)'[^']*'|(?:status|signal) -?\d+|\b(0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)\b"
)


@dataclass(frozen=True)
class Cause:
    status: str
    text: str
    trials: list[Row]
    shared: dict[str, str]  # the changes that all of them have, and no passing route has together
    log_tail: str | None  # of the first


def causes(study: Study) -> list[Cause]:
    """The most frequent first, and no more than a reader would look at."""
    groups = defaultdict[tuple[str, str], list[Row]](list)
    for trial in study.trials:
        if trial["status"] != "ok":
            groups[trial["status"], _without_figures(_gist(trial["reason"]))].append(trial)
    passed = [trial["changes"] for trial in study.trials if trial["status"] == "ok"]
    harmless = {pair for changes in passed for pair in changes.items()}
    found = []
    for (status, pattern), trials in sorted(groups.items(), key=lambda g: -len(g[1]))[:_MOST]:
        gists = {_gist(trial["reason"]) for trial in trials}
        common = set.intersection(*(set(trial["changes"].items()) for trial in trials))
        shared = dict(sorted(common - harmless or common))
        if status == "skipped" or any(shared.items() <= changes.items() for changes in passed):
            shared = {}
        first = read_json_if_whole(study.folder / f"routes/{trials[0]['index']}.json") or {}
        text = gists.pop() if len(gists) == 1 else pattern
        found.append(Cause(status, text, trials, shared, first.get("log_tail")))
    return found


def _gist(reason: str) -> str:
    """The first line and, where that only announces a compiler's output, its first error."""
    first, *rest = reason.strip().splitlines() or [""]
    if first.endswith(":") and rest:
        return f"{first} {next((line for line in rest if 'error' in line), rest[0]).strip()}"
    return first


def _without_figures(text: str) -> str:
    return _FIGURE.sub(lambda match: "…" if match[1] else match[0], text)
