"""A TensorRT engine in Triton's tensorrt back end. It needs neither TensorRT nor a GPU."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from routetune.backends.triton import Delivered, Serving, Tensor
from routetune.backends.triton.interface import Interface
from routetune.files import Json, read_json
from routetune.model.case import Case
from routetune.model.generate import Generator

# TensorRT's parser changes these types, so the server is left to read them from the engine.
_CONVERTED = ("float64", "int16", "uint16", "uint32", "uint64")


def serving_of_case(engine: Delivered, case: Case) -> Serving:
    interface, tuned = Interface.of(case), read_json(engine.folder / "tuned_on.json")
    stored = engine.folder / "defaults.npz"
    taken = list(np.load(stored)) if stored.name in engine.files else []
    plugins = {name: engine.folder / name for name in engine.files if name.startswith("plugins/")}
    serving = serving_of(engine, interface, plugins, engine.timing.get("cuda_graph", False), taken)
    notes = [f"The engine loads only with TensorRT {tuned['tensorrt']} on {tuned['device']}."]
    if taken:
        notes.append("Requests must give the optional inputs too. defaults.npz has their values.")
    if "tf32_override" in tuned:
        notes.append(f"Start the server with NVIDIA_TF32_OVERRIDE={tuned['tf32_override']}.")
    return replace(serving, notes=[*notes, *serving.notes])


def serving_of(
    engine: Delivered,
    interface: Interface,
    plugins: Mapping[str, Path],
    cuda_graph: bool,
    optional: list[str],
) -> Serving:
    """`optional` names those of the model's optional inputs that the engine takes."""
    uses = Generator(interface.model, [])
    inputs = [
        replace(_typed(one), optional=False, is_shape=_is_shape(one, uses))
        for one in interface.inputs
        if not one.optional or one.name in optional
    ]
    batched = interface.batching.most > 0
    outputs = [
        # TensorRT may know a size that the model leaves open, and the config must then have it.
        replace(_typed(one), dims=None) if -1 in (one.dims or ())[batched:] else _typed(one)
        for one in interface.outputs
    ]
    notes = interface.ranges
    if any(None in (one.dims, one.dtype) for one in (*inputs, *outputs)):
        notes.append("The server reads some tensors from the engine, so leave auto-complete on.")
    libraries = ";".join(str(engine.place / name) for name in plugins)
    return Serving(
        "tensorrt",
        {**plugins, "model.plan": engine.folder / "engine.plan"},
        inputs,
        outputs,
        interface.batching,
        on_gpu=True,
        fields={"optimization": {"cuda": _graphs(interface)}} if cuda_graph else {},
        flags=[f"--backend-config=tensorrt,plugins={libraries}"] * bool(plugins),
        notes=notes,
        faults=[
            f"It takes no scalar, such as {one.name!r}. Export the model with one axis there."
            for one in (*inputs, *outputs)
            if one.dims == ()
        ],
    )


def _typed(tensor: Tensor) -> Tensor:
    return replace(tensor, dtype=None) if tensor.dtype in _CONVERTED else tensor


def _is_shape(tensor: Tensor, uses: Generator) -> bool:
    is_list = tensor.dtype in ("int32", "int64") and len(tensor.dims or ()) <= 1
    return is_list and uses.sets_a_shape(tensor.name)


def _graphs(interface: Interface) -> Json:
    """Triton captures at the profile's usual shapes, which are those that were timed."""
    most = interface.batching.most
    usual = {profile["opt"][0] for profile in interface.profiles.values()} if most else set()
    sizes = sorted({1, most, *usual}) if most else []
    return {"graphs": True, "graph_spec": [{"batch_size": size} for size in sizes]}
