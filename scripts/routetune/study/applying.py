"""A saved policy: reading it, and the config with which it is applied."""

import json
from pathlib import Path
from typing import cast

from routetune.backends import AUTO, BACKENDS
from routetune.errors import ConfigError
from routetune.files import Json, read_user_text
from routetune.measure.settings import SCORE
from routetune.schemas import problem
from routetune.study.terms import KEYS, overlaid, own_keys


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
    own = document["model"]["descriptor"]["backend"]
    keys = {*KEYS, *(own_keys(own) if own in BACKENDS else ())} - {"model"}
    taken = {key: value for key, value in tuned.get("settings", {}).items() if key in keys}
    metric = tuned.get("accuracy", {}).get("metric")
    if "settings" not in tuned and metric not in (None, "relative", SCORE):
        taken["accuracy"] = {"algorithm": metric}  # an earlier release recorded no more
    if tuned.get("shapes") and "shapes" not in taken and not config.get("inputs"):
        taken["shapes"] = tuned["shapes"]
    backend = config.get("backend") or AUTO
    if backend == AUTO:
        backend = own
    whole = overlaid(taken, config)
    _refuse_code(path, whole, config)
    return whole | {"backend": backend, "mode": "normal", "policy": str(path)}


def _refuse_code(path: Path, whole: Json, given: Json) -> None:
    """A policy is data that may come from anyone, so only the user names what is run."""
    if whole.get("plugins") and "plugins" not in given:
        raise ConfigError(
            f"{path} was tuned with the plugins {whole['plugins']}, and a policy loads no code. "
            "List them under `plugins` in a config, and give that in place of the model."
        )
    accuracy = whole.get("accuracy")
    named = accuracy.get("evaluate") if isinstance(accuracy, dict) else None
    if named and "evaluate" not in (given.get("accuracy") or {}):
        raise ConfigError(
            f"{path} was tuned with the function {named}, and a policy runs no code. Name it with "
            "--evaluate, or set another limit with --metric and --threshold."
        )
