"""What a back end says of serving its engine with Triton Inference Server."""

from dataclasses import dataclass, field
from pathlib import Path

from routetune.files import Json
from routetune.measure.records import TimingRecord

PYTHON = "python"  # Triton's back end for a model.py. All its others are called native here.


@dataclass(frozen=True)
class Delivered:
    """A study's winning engine."""

    folder: Path
    files: list[str]  # all that its manifest lists
    timing: TimingRecord  # of its trial
    place: Path  # the absolute path of the version's folder that it is copied to


@dataclass(frozen=True)
class Tensor:
    """An input or an output. What is None is left for the server to read from the engine."""

    name: str
    dtype: str | None  # numpy's name
    dims: tuple[int, ...] | None  # with any batch, and -1 where the size varies
    optional: bool = False
    is_shape: bool = False  # whether TensorRT takes its values for a shape


@dataclass(frozen=True)
class Batching:
    most: int = 0  # max_batch_size, which is 0 unless every tensor's first axis is the batch
    merges: bool = False  # whether several requests may share a run
    why_not: str = ""  # a clause, where either is off


@dataclass(frozen=True)
class Serving:
    """One way to serve an engine. Its notes, risks and faults are whole sentences."""

    backend: str  # Triton's name for it
    files: dict[str, Path]  # by their names in the version's folder
    inputs: list[Tensor]
    outputs: list[Tensor]
    batching: Batching = Batching()
    on_gpu: bool = False
    parameters: dict[str, str] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)  # more of config.pbtxt, with a list for a repeat
    flags: list[str] = field(default_factory=list)  # that tritonserver needs
    notes: list[str] = field(default_factory=list)  # which leave the outputs as they are
    risks: list[str] = field(default_factory=list)  # how another machine may change the outputs
    faults: list[str] = field(default_factory=list)  # why it would fail, or be wrong, even here
