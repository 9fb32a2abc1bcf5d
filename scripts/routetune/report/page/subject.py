"""What a study measured: its model, inputs and settings, from the study's working files."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path

from routetune.config import Settings
from routetune.files import Json, read_json_if_whole
from routetune.space.precision import Layout

_ANY_INPUTS = "{name: array}"  # how a back end's snippet spells the inputs of a call


@dataclass(frozen=True)
class Input:
    name: str
    type: str
    shapes: dict[str, list[int]]  # "min", "opt" and "max", or none for one that was left out
    generated: bool


@dataclass(frozen=True)
class Subject:
    """Any field may be empty, since not every back end and release records it."""

    model: str | None = None
    inputs: list[Input] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)  # each one's type
    config: Json = field(default_factory=dict)
    layout: Layout | None = None

    @property
    def options(self) -> Json:
        """The back end's own keys, which describe a workload that has no ONNX inputs."""
        common = {one.name for one in fields(Settings)}
        return {key: value for key, value in self.config.items() if key not in common}

    def snippet(self, code: str) -> str:
        """A back end's lines for loading an engine, with the names of this one's inputs."""
        given = [
            (json.dumps(one.name, ensure_ascii=False), one) for one in self.inputs if one.shapes
        ]
        if not given:
            return code
        if _ANY_INPUTS not in code:
            told = (f"# input {name}: {one.type} {one.shapes['opt']}" for name, one in given)
            return "\n".join([code, *told])
        arrays = [
            f'    {name}: np.zeros({one.shapes["opt"]}, "{one.type}"),' for name, one in given
        ]
        lines = code.split("\n")
        call = max(at for at, line in enumerate(lines) if _ANY_INPUTS in line)
        lines[call] = lines[call].replace(_ANY_INPUTS, "inputs")
        lines[call:call] = ["inputs = {  # put your data in place of the zeros", *arrays, "}"]
        return "\n".join(["import numpy as np", *lines])


def subject_of(run: Path) -> Subject:
    prepared = read_json_if_whole(run / "workload.json") or {}
    # Every run writes its request, but the settings are those that the results were made with.
    asked = read_json_if_whole(run / "settings.json") or read_json_if_whole(run / "request.json")
    config, workload = (asked or {}).get("config", {}), prepared.get("workload", {})
    details = workload.get("details", {})
    case = details if "profiles" in details else {}
    inputs = [
        Input(name, dtype, case["profiles"].get(name, {}), name in case.get("made_up", ()))
        for name, dtype in case.get("inputs", {}).items()
    ]
    model = config.get("model")
    if not model or Path(model).is_absolute():  # the source has no revision, and no absolute path
        model = prepared.get("source", {}).get("model", model)
    layout = Layout.of(workload["layout"]) if workload.get("layout") else None
    return Subject(model, inputs, case.get("outputs", {}), config, layout)
