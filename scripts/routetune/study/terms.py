"""The terms that an engine was tuned on, which travel with it and with its policy."""

from routetune.backends import BACKENDS
from routetune.files import Json
from routetune.measure.settings import Accuracy
from routetune.study.documents import Tuned, VerdictRecord
from routetune.study.source import shown
from routetune.study.study import Study
from routetune.study.trials import Trial

KEYS = (
    *("model", "plugins", "shapes", "mix", "fit_inputs", "values", "accuracy"),
    *("timing", "objective", "min_gain", "threads", "limits"),
)
_LIMIT = ("algorithm", "evaluate", "threshold")


def own_keys(backend: str) -> list[str]:
    """Those of a back end's config keys that name no file."""
    plugin = BACKENDS[backend]
    return sorted(plugin.keys.keys() - {plugin.model_key, *plugin.file_keys})


def settings_of(study: Study) -> Json:
    """The samples are left out, since they are the user's data."""
    config, own = study.request.config, own_keys(study.settings.backend)
    settings = {key: config[key] for key in (*KEYS, *own) if key in config}
    if "model" in settings:
        settings["model"] = shown(settings["model"])
    if "plugins" in settings:
        settings["plugins"] = list(map(shown, settings["plugins"]))
    if named := study.settings.accuracy.evaluate:
        file, _, function = named.rpartition(":")
        settings["accuracy"] = settings["accuracy"] | {"evaluate": f"{shown(file)}:{function}"}
    return settings


def tuned_of(study: Study, verdict: VerdictRecord, won: Trial) -> Tuned:
    """An applied policy is its run's default route, but is meant to beat its own study's."""
    baseline, applied = study.space.baseline, study.settings.mode == "normal"
    faster, default = (winner := won.route) != baseline, baseline.as_dict()
    if applied:
        promised = study.prepared.policy.get("tuned", {})
        default = promised.get("default_route", {})
        faster = winner.as_dict() != default and promised.get("speedup") != 1
    return Tuned(
        name=study.name,
        backend=study.settings.backend,
        mode=study.settings.mode,
        settings=settings_of(study),
        shapes=study.workload.shapes,
        route=winner.as_dict(),
        default_route=default,
        lossy=study.policies.is_lossy(winner.as_dict()),
        faster=faster,
        speedup=None if applied else verdict["baseline_ms"] / verdict["best_ms"],
        speedup_interval=list(verdict["interval"]),
        best_ms=verdict["best_ms"],
        times_ms=verdict["duel_ms"].get(winner.id, []),
        search_ms=won.time_ms,
        busy=verdict.get("busy"),
        environment=study.probed.environment,
    )


def metric_of(accuracy: Json) -> str:
    """Of that section of a config."""
    return Accuracy(**{key: accuracy[key] for key in _LIMIT if key in accuracy}).metric


def overlaid(recorded: Json, given: Json) -> Json:
    """The recorded settings under the user's own, less any that make no sense beside those."""
    old, new = recorded.get("accuracy", {}), given.get("accuracy") or {}
    if isinstance(new, dict):  # anything else is refused later
        if new.keys() & {"algorithm", "evaluate"} and metric_of(new) != metric_of(old):
            old = {key: value for key, value in old.items() if key not in _LIMIT}
        given = given | ({"accuracy": old | new} if old or new else {})
    if given.get("shapes"):
        recorded = {k: value for k, value in recorded.items() if k not in ("mix", "fit_inputs")}
    return recorded | given
