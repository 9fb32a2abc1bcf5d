"""All that the back ends share which run an ONNX model in this process."""

from routetune.backends.in_process.backend import InProcess
from routetune.backends.loaded import Runner
from routetune.model.precision.target import Target

__all__ = ["InProcess", "Runner", "Target"]
