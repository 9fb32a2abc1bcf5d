"""Reads and checks an ONNX model and its samples, and says what a trial's result depends on."""

import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from routetune.backends.base import Workload
from routetune.config import Settings
from routetune.errors import ConfigError, RouteError
from routetune.files import file_digest
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Cpu
from routetune.model.precision.layout import layout_of
from routetune.model.precision.probing import Prober
from routetune.model.precision.reach import shares_of
from routetune.model.precision.target import Target
from routetune.model.prepare import prepare_case

# Raise one when a route comes to another graph for a compiler of Q/DQ than it did.
_GPU_GRAPHS, _CPU_GRAPHS = 2, 3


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
    cpu = Cpu(scratch, case.plugins if target.runtime_plugins else (), settings.threads)
    flow = Flow(model)
    layout = layout_of(model, target, {} if target.on_cpu else _shapes(case, flow, cpu))
    graphs = _CPU_GRAPHS if target.on_cpu else _GPU_GRAPHS
    tunes = settings.mode == "tuning"
    return Workload(
        identity={
            "case": case.digest,
            "plugins": [file_digest(Path(plugin)) for plugin in case.plugins],
            "timing": asdict(settings.timing),
            "accuracy": [accuracy.atol, accuracy.rtol, accuracy.reference],
        }
        | ({"ignore": sorted(set(accuracy.ignore))} if accuracy.ignore else {})
        | ({"graphs": graphs} if target.inputs_only else {}),
        files=[*case.sources, *case.plugins],
        algorithm=accuracy.metric,
        threshold=accuracy.threshold,
        lossy=accuracy.threshold is not None and real and (checks or bool(accuracy.evaluate)),
        operators=case.operators,
        details=asdict(case),
        layout=asdict(layout),
        reach=shares_of(flow, layout, cpu, tensors.load(Path(case.timed))) if tunes else {},
        samples=len(own) if real else 0,
        confirms=bool(case.held_out or accuracy.evaluate),
        own_check=True,
        shapes=case.profiles,
        rechecks=True,
    )


def _shapes(case: Case, flow: Flow, cpu: Cpu) -> dict[str, tuple[int, ...]]:
    """The largest that each input of a product has at any shape that is timed."""
    shapes: dict[str, tuple[int, ...]] = {}
    products = (flow.nodes[at] for at in flow.trunk if flow.nodes[at].op_type in ("MatMul", "Gemm"))
    names = {name for node in products for name in node.input[:2]} - flow.constants
    timed = [shape["timed"] for shape in case.mix] or [case.timed]
    prober = Prober(flow, cpu, lambda: (tensors.load(Path(path)) for path in timed))
    with suppress(RouteError):  # the CPU does not run every model
        for values in prober.values(names) if names else ():
            for name, array in values.items():
                shapes[name] = max(shapes.get(name, array.shape), array.shape, key=math.prod)
    return shapes
