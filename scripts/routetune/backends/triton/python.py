"""Serves an engine through its own load.py, in Triton's Python back end."""

from dataclasses import replace
from pathlib import Path

from routetune.backends.triton import PYTHON, Batching, Delivered, Serving
from routetune.backends.triton.interface import Interface

_NUMPY = "Some releases of Triton, such as 2.51, also need NumPy 1."


def through_loader(
    engine: Delivered, interface: Interface, batching: Batching, requirement: str
) -> Serving:
    """It has every option that was measured, and the loader's own care on another processor."""
    files = {f"engine/{name}": engine.folder / name for name in engine.files}
    tensors = (*interface.inputs, *interface.outputs)
    scalars = {f"scalar:{one.name}": "yes" for one in interface.inputs if one.dims == ()}
    return Serving(
        PYTHON,
        files | {"model.py": Path(__file__).with_name("model.py")},
        interface.inputs,
        # This back end does not check an output's dimensions, but the server wants some.
        [replace(one, dims=(-1,)) if one.dims is None else one for one in interface.outputs],
        batching,
        parameters=scalars,
        notes=[f"The server's Python needs: pip install {requirement}", _NUMPY, *interface.ranges],
        faults=[
            f"Triton's Python back end cannot pass {one.name!r}, which is bfloat16."
            for one in tensors
            if one.dtype == "bfloat16"
        ],
    )
