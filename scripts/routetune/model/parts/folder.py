"""The folder of parts that users look at and edit."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import onnx
from google.protobuf import json_format

from routetune.errors import ConfigError, RouteError
from routetune.files import Json, file_digest, read_json, write_json
from routetune.model import tensors
from routetune.model.parts.flow import Flow, frame_of, inlined, made_by
from routetune.model.parts.join import join
from routetune.model.parts.running import Chain, Cpu
from routetune.model.parts.weights import anchor, read, save, self_contained, unite
from routetune.model.source import read_model
from routetune.model.tensors import Tensors
from routetune.schemas import problem

INDEX = "parts.json"
_FORMAT = 1


class PartEntry(TypedDict):
    file: str
    tunable: bool
    same_as: int  # the first part with this structure
    nodes: int
    operators: list[dict[str, str]]
    inputs: list[str]
    outputs: list[str]
    samples: list[str]
    sha256: dict[str, str]  # of each of its files, as written


class Index(TypedDict):
    format: int
    source: list[str]  # digests of the model's files
    fault: str | None
    parts: list[PartEntry]
    frame: Json  # `frame_of` the model, in protobuf's JSON form
    case: NotRequired[str]  # the digest of the case that gave the samples


def split(files: Sequence[Path], samples: Sequence[Tensors], cpu: Cpu, folder: Path) -> Index:
    """Fills a new folder from a model's files, and gives its index."""
    flow = Flow(inlined(read(files[0])))
    chain = Chain(flow, cpu)
    (folder / "inputs").mkdir(parents=True)
    inputs: list[list[str]] = [[] for _ in chain.parts]
    fault = None
    try:
        for number, (values, _) in enumerate(chain.walk(samples)):
            names = [port.name for port in chain.parts[number].graph.input]
            inputs[number] = [f"inputs/{number}-{at}.npz" for at in range(len(values))]
            for path, sample in zip(inputs[number], values, strict=True):
                tensors.save_user_file(folder / path, {name: sample[name] for name in names})
    except RouteError as error:
        fault = f"No inputs were captured from part {inputs.index([])} on. {error}"
    _mark(chain.parts)
    signatures, lowerable = [part.signature for part in chain.cuts], set(flow.lowerable)
    rows: list[PartEntry] = []
    for number, (model, part) in enumerate(zip(chain.parts, chain.cuts, strict=True)):
        written = save(model, folder / f"{number}.onnx")
        heavy = [flow.nodes[at] for at in part.nodes if at in lowerable]
        rows.append(
            {
                "file": written[0].name,
                "tunable": bool(heavy),
                "same_as": signatures.index(part.signature),
                "nodes": len(part.nodes),
                "operators": [{"type": n.op_type, "output": made_by(n)[0]} for n in heavy],
                "inputs": [port.name for port in model.graph.input],
                "outputs": [port.name for port in model.graph.output],
                "samples": inputs[number],
                "sha256": {path.name: file_digest(path) for path in written},
            }
        )
    index: Index = {
        "format": _FORMAT,
        "source": [file_digest(path) for path in files],
        "fault": fault,
        "parts": rows,
        "frame": json_format.MessageToDict(self_contained(frame_of(flow.model))),
    }
    write_json(folder / INDEX, index, indent=2)
    return index


def read_index(folder: Path) -> Index | None:
    """None where the model has not been split."""
    path = folder / INDEX
    try:
        index = read_json(path)
    except FileNotFoundError:
        return None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} is damaged ({error}). Move {folder} away.") from error
    if fault := problem("parts", index):
        raise ConfigError(f"{path} is damaged. {fault} Move {folder} away.")
    return cast(Index, index)


def edited(folder: Path, index: Index) -> list[str]:
    """The parts whose files are not as they were written."""
    return [
        row["file"]
        for row in index["parts"]
        if not all(
            (folder / name).is_file() and file_digest(folder / name) == content
            for name, content in row["sha256"].items()
        )
    ]


def merge(folder: Path, index: Index, path: Path) -> list[Path]:
    """Writes the parts as one model, and lists the files that were read."""
    pieces, sources = {}, []
    for row in index["parts"]:
        model, files = read_model(str(folder / row["file"]))
        pieces[str(folder / row["file"])] = anchor(model, folder)
        sources += files
    unite(list(pieces.values()))
    path.parent.mkdir(parents=True, exist_ok=True)
    save(join(json_format.ParseDict(index["frame"], onnx.ModelProto()), pieces), path)
    return sources


def _mark(parts: Sequence[onnx.ModelProto]) -> None:
    """Says in each boundary tensor's doc_string where it comes from or goes."""

    def having(name: str, ports: Iterable[Iterable[onnx.ValueInfoProto]]) -> str:
        return ", ".join(str(n) for n, some in enumerate(ports) if name in (p.name for p in some))

    for part in parts:
        for port in part.graph.input:
            if maker := having(port.name, (other.graph.output for other in parts)):
                port.doc_string = f"boundary: from part {maker}"
        for port in part.graph.output:
            if readers := having(port.name, (other.graph.input for other in parts)):
                port.doc_string = f"boundary: to part {readers}"
