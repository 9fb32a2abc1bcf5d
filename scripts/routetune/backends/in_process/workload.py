"""Reads and checks an ONNX model and its samples, and says what a trial's result depends on."""

from dataclasses import asdict
from pathlib import Path

from routetune.backends.base import Workload
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import file_digest
from routetune.model.precision.layout import layout_of
from routetune.model.precision.target import Target
from routetune.model.prepare import prepare_case


def workload_of(settings: Settings, scratch: Path, target: Target, takes_seeds: bool) -> Workload:
    accuracy = settings.accuracy
    if settings.model is None:
        raise ConfigError(f"backend: {settings.backend} needs the model key.")
    case, model = prepare_case(settings, scratch, target.runtime_plugins)
    if case.random and accuracy.seed is not None and not takes_seeds:
        raise ConfigError(
            f"accuracy.seed: the {settings.backend} back end ignores the seeds of random "
            "operators. Give `values:` that turn the noise off, or use accuracy.ignore."
        )
    checks = any(name not in (*accuracy.ignore, *case.unanswered) for name in case.outputs)
    real = bool(settings.inputs) or case.score is not None
    own = [sample for sample in (*case.samples, *case.held_out) if not case.is_made(sample)]
    return Workload(
        identity={
            "case": case.digest,
            "plugins": [file_digest(Path(plugin)) for plugin in case.plugins],
            "timing": asdict(settings.timing),
            "accuracy": [accuracy.atol, accuracy.rtol, accuracy.reference],
        }
        | ({"ignore": sorted(set(accuracy.ignore))} if accuracy.ignore else {}),
        files=[*case.sources, *case.plugins],
        algorithm=accuracy.metric,
        threshold=accuracy.threshold,
        lossy=accuracy.threshold is not None and real and (checks or bool(accuracy.evaluate)),
        operators=case.operators,
        details=asdict(case),
        layout=asdict(layout_of(model, target)),
        samples=len(own) if real else 0,
        confirms=bool(case.held_out or accuracy.evaluate),
        own_check=True,
    )
