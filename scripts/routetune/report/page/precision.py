"""The precision of each part and heavy operator, from the study's policy."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from routetune.files import Json, read_json_if_whole
from routetune.report.page.study import Study
from routetune.schemas import problem


@dataclass(frozen=True)
class Precision:
    parts: dict[int, Json]  # by number, the policy's choices for those that are tunable
    kinds: Counter[str]  # how many operators have each


def precision(study: Study) -> Precision | None:
    path = study.summary["policy"]
    policy = read_json_if_whole(Path(path)) if path else None
    if policy is None or problem("policy", policy):
        return None
    parts = {n: part for n, part in enumerate(policy["model"]["children"]) if part["children"]}
    operators = (one for part in parts.values() for one in part["children"])
    kinds = Counter(one["descriptor"]["name"] for one in operators)
    return Precision(parts, kinds) if parts else None
