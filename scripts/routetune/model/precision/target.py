"""What a back end can make of lower precision."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    kinds: tuple[str, ...]  # of `space.precision.KINDS`
    dynamic: tuple[str, ...] = ()  # operators whose int8 takes its ranges as it runs
    calibrated: tuple[str, ...] = ()  # operators whose int8 takes them from the samples
    # Whether Q/DQ goes symmetrically on inputs alone, for a compiler that fuses what follows.
    inputs_only: bool = False
    on_cpu: bool = False  # whether such a graph is for this machine's processor, and not a GPU
    runtime_plugins: bool = False  # whether its plugins are ones that ONNX Runtime loads
    # For each 16-bit kind, the operators that the builder refuses although ONNX allows them.
    refused: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
