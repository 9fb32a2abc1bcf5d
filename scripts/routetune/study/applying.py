"""A saved policy: reading it, and the config with which it is applied."""

import json
from pathlib import Path
from typing import cast

from routetune.backends import AUTO
from routetune.errors import ConfigError
from routetune.files import Json, read_user_text
from routetune.measure.settings import SCORE
from routetune.schemas import problem
from routetune.study.terms import overlaid

_NOT_TAKEN = ("model", "fit_inputs")


def read_policy(path: Path) -> object:
    text = read_user_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The policy {path} is cut off, or is not JSON: {error}.") from error


def applying(policy: Path, config: Json) -> Json:
    """What the config leaves open is as it was when the policy was tuned."""
    policy = policy.expanduser()
    path = policy / "policy.json" if policy.is_dir() else policy
    if path.suffix.lower() == ".onnx":
        raise ConfigError(f"{path} is a model, and the policy comes first: apply POLICY MODEL.")
    document = cast(Json, read_policy(path))
    if fault := problem("policy", document):
        raise ConfigError(f"{path} is not a policy that this version reads. {fault}")
    tuned = document.get("tuned", {})
    taken = {k: value for k, value in tuned.get("settings", {}).items() if k not in _NOT_TAKEN}
    metric = tuned.get("accuracy", {}).get("metric")
    if "settings" not in tuned and metric not in (None, "relative", SCORE):
        taken["accuracy"] = {"algorithm": metric}  # an earlier release recorded no more
    if tuned.get("shapes") and "shapes" not in taken and not config.get("inputs"):
        taken["shapes"] = tuned["shapes"]
    backend = config.get("backend") or AUTO
    if backend == AUTO:
        backend = document["model"]["descriptor"]["backend"]
    return overlaid(taken, config) | {"backend": backend, "mode": "normal", "policy": str(path)}
