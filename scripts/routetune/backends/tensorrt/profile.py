"""The optimization profile: the range of each dynamic shape and of each shape tensor's values."""

from pathlib import Path
from typing import Any

import numpy as np

from routetune.backends.tensorrt.library import LOG, builder
from routetune.errors import ConfigError
from routetune.model import tensors
from routetune.model.case import Case


def add_profile(config: Any, network: Any, case: Case) -> None:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    by_value = [port.name for port in inputs if port.is_shape_tensor]
    by_shape = [port.name for port in inputs if -1 in tuple(port.shape)]
    if not by_value and not by_shape:
        return
    profile = builder().create_optimization_profile()
    try:
        for name in by_shape:
            profile.set_shape(name, *_shape_range(case, name))
        for name, bounds in _value_ranges(case, by_value).items():
            profile.set_shape_input(name, *bounds)
    except (RuntimeError, ValueError) as error:
        raise ConfigError(f"TensorRT refuses the range of input '{name}': {error}") from error
    if config.add_optimization_profile(profile) < 0:
        raise ConfigError(f"TensorRT refuses the inputs' shapes: {LOG.reason()}")


def _shape_range(case: Case, name: str) -> list[list[int]]:
    """An optional input may have no declared range, and then spans the samples."""
    if name in case.profiles:
        return [case.profiles[name][bound] for bound in ("min", "opt", "max")]
    rows = [list(tensors.load(Path(path))[name].shape) for path in (case.timed, *case.samples)]
    return [np.min(rows, axis=0).tolist(), rows[0], np.max(rows, axis=0).tolist()]


def _value_ranges(case: Case, names: list[str]) -> dict[str, list[list[int]]]:
    """For each shape tensor the least values of any sample, the timed ones, and the greatest."""
    seen: dict[str, list[list[int]]] = {name: [] for name in names}
    for path in (case.timed, *case.samples) if names else ():
        sample = tensors.load(Path(path))
        for name in names:
            seen[name].append(sample[name].ravel().tolist())
            if len(seen[name][-1]) != len(seen[name][0]):
                raise ConfigError(
                    f"Input '{name}' sets a shape, so it needs the same length in every sample."
                )
    return {
        name: [np.min(rows, axis=0).tolist(), rows[0], np.max(rows, axis=0).tolist()]
        for name, rows in seen.items()
    }
