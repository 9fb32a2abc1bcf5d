"""All that a trtexec command reads: the files in its flags, and those that these lead to."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from routetune.backends.trtexec.command import Command
from routetune.backends.trtexec.plugins import found_by_loader
from routetune.errors import ConfigError


@dataclass(frozen=True)
class Model:
    operators: list[str] | None = None
    weights: list[Path] = field(default_factory=list)  # the external files
    outputs: dict[str, str] = field(default_factory=dict)  # the type of each


@dataclass(frozen=True)
class Sources:
    model: Model
    data: list[Path]  # in an order that follows from the flags alone
    program: Path | None

    @classmethod
    def of(cls, command: Command) -> "Sources":
        model = _read_model(command.value("--onnx"))
        plugins = filter(None, found_by_loader(command).values())
        data = [*map(Path, command.files()), *model.weights, *plugins]
        return cls(model, data, command.program())

    @property
    def files(self) -> list[Path]:
        return [*self.data, *filter(None, [self.program])]


def _read_model(path: str | None) -> Model:
    """Whether it is sound is for trtexec to say."""
    from onnx.helper import get_all_tensor_dtypes  # onnx is slow to import

    from routetune.model.graph import dtype_name, external_locations, nodes_of
    from routetune.model.source import parse_model

    if path is not None:
        with suppress(ConfigError):
            model = parse_model(Path(path))
            weights = [Path(path).parent / location for location in external_locations(model)]
            types = {port.name: port.type.tensor_type.elem_type for port in model.graph.output}
            known = get_all_tensor_dtypes()
            return Model(
                operators=sorted({node.op_type for node in nodes_of(model)}),
                weights=[file for file in weights if file.is_file()],
                outputs={
                    name: dtype_name(kind) if kind in known else "" for name, kind in types.items()
                },
            )
    return Model()
