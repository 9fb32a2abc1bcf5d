"""How far rounding alone may take a model's outputs from their references."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from routetune.errors import ConfigError, RouteError
from routetune.files import read_record, write_json
from routetune.measure.records import AccuracyRecord
from routetune.measure.settings import POOLED, SCORE, Accuracy
from routetune.measure.tolerance import FARTHEST, Tolerance, ceiling_for, distance, floor_for
from routetune.model.case import Case
from routetune.model.checking import Checker
from routetune.model.tensors import Infer
from routetune.model.unoptimized import Unoptimized

# In these, the last bit of a sum can move a value by a whole step of 8 bits.
_QUANTIZERS = {"QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "QAttention"}
_LEAST_STEP, _MOST_STEP, _PER_NUDGE = 0.02, 0.5, 2
_FARTHEST_GIVEN = 0.02  # the user's references may come from a GPU, in 16 bits


def floors_of(case: Case, computes_in: str) -> dict[str, float]:
    inner = max(map(floor_for, [computes_in, *case.weight_types]))
    return {
        name: max(floor_for(dtype), inner) if floor_for(dtype) else 0.0
        for name, dtype in case.outputs.items()
    }


def ceilings_of(case: Case, computes_in: str) -> dict[str, float]:
    """For integers it is the share that may differ, since rounding decides a near tie."""
    types = [computes_in, *case.weight_types]
    return {n: ceiling_for(max(map(floor_for, [t, *types]))) for n, t in case.outputs.items()}


def quantizes_itself(case: Case) -> bool:
    return not _QUANTIZERS.isdisjoint(case.operators)


def with_steps(
    ceilings: Mapping[str, float],
    checker: Checker,
    cpu: Unoptimized,
    nudged: Callable[[], Infer],
    kept: Path,
) -> dict[str, float]:
    """The ceilings of a quantized model, from how far slightly changed weights move its outputs."""
    if not (record := _once(kept / "nudged.json", lambda: checker.between(nudged(), cpu.open()))):
        return dict.fromkeys(ceilings, FARTHEST)
    moved = {
        name: min(_PER_NUDGE * distance(record, name), _MOST_STEP) for name in record["losses"]
    }
    return {name: max(most, _LEAST_STEP, moved.get(name, 0)) for name, most in ceilings.items()}


def with_given(
    ceilings: Mapping[str, float],
    accuracy: Accuracy,
    floors: Mapping[str, float],
    checker: Checker,
    cpu: Unoptimized,
    kept: Path,
) -> dict[str, float]:
    """The ceilings where the user gave references. Refuses a model that does not match them."""
    widest = {name: max(ceiling, _FARTHEST_GIVEN) for name, ceiling in ceilings.items()}
    path, runs = kept / "model.json", accuracy.reference == "auto"
    if not runs or not (own := _once(path, lambda: checker.against_given(cpu.open()))):
        return widest
    if accuracy.threshold is None or accuracy.metric in (*POOLED, SCORE):
        tolerance = Tolerance(accuracy.metric, None, widest, widest)
    else:
        tolerance = Tolerance(accuracy.metric, accuracy.threshold, floors, widest)
    if breach := tolerance.breach(own, own):
        raise ConfigError(
            f"The model itself does not give the outputs in `references`: {breach}. See that they "
            "are this model's, and in the order of `inputs`."
        )
    return {name: max(ceiling, 2 * distance(own, name)) for name, ceiling in ceilings.items()}


def _once(path: Path, check: Callable[[], AccuracyRecord]) -> AccuracyRecord | None:
    """The record that is kept at `path`, or None where ONNX Runtime cannot run the model."""
    with suppress(RouteError):
        if not read_record(path, AccuracyRecord):
            write_json(path, check())
    return read_record(path, AccuracyRecord)
