"""What a back end can make of lower precision."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    kinds: tuple[str, ...]  # of `space.precision.KINDS`
    dynamic: tuple[str, ...] = ()  # operators whose int8 takes its ranges as it runs
    calibrated: tuple[str, ...] = ()  # operators whose int8 takes them from the samples
    # Whether Q/DQ goes symmetrically on inputs alone, for a builder that fuses what follows.
    inputs_only: bool = False
    runtime_plugins: bool = False  # whether its plugins are ones that ONNX Runtime loads
