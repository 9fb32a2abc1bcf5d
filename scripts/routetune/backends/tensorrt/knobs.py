"""TensorRT's knobs: those of its build routes, and builder settings under a prefix of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import tensorrt as trt

from routetune.errors import ExpressionError, MachineError, RouteError
from routetune.space.knobs import Knob, KnobDatabase, database, knobs_of, read_database
from routetune.space.route import spell


@dataclass(frozen=True)
class _Setting:
    knob: Knob
    member: str  # of IBuilderConfig; a version without it does not have the knob
    apply: Callable[[Any, str], bool]  # says whether the value reads back


def _attribute(knob: Knob, member: str, convert: Callable[[str], Any]) -> _Setting:
    def apply(config: Any, value: str) -> bool:
        setattr(config, member, convert(value))
        return bool(getattr(config, member) == convert(value))

    return _Setting(knob, member, apply)


def _limit_workspace(config: Any, value: str) -> bool:
    pool, size = trt.MemoryPoolType.WORKSPACE, int(value) << 20
    config.set_memory_pool_limit(pool, size)
    return bool(config.get_memory_pool_limit(pool) <= size)  # a small GPU may lower it further


def _forbid_tf32(config: Any, value: str) -> bool:
    config.clear_flag(trt.BuilderFlag.TF32)
    return not config.get_flag(trt.BuilderFlag.TF32)


# Each default is both TensorRT's and trtexec's, so a default value is never applied.
_SETTINGS = {
    setting.knob.name: setting
    for setting in (
        _attribute(
            Knob(
                "-builder:optimization_level",
                "3",
                ("0", "1", "2", "3", "4", "5"),
                "How long the builder searches for faster kernels.",
            ),
            "builder_optimization_level",
            int,
        ),
        _attribute(
            Knob(
                "-builder:tiling",
                "none",
                ("none", "fast", "moderate", "full"),
                "How long the builder searches for a tiling that keeps data in the L2 cache.",
            ),
            "tiling_optimization_level",
            lambda value: getattr(trt.TilingOptimizationLevel, value.upper()),
        ),
        _attribute(
            Knob(
                "-builder:aux_streams",
                "auto",
                ("auto", "0", "1", "2", "4"),
                "The most extra streams on which layers may run side by side.",
            ),
            "max_aux_streams",
            int,
        ),
        _Setting(
            Knob(
                "-builder:workspace_mb",
                "all",
                ("all", "256", "1024", "4096"),
                "The most scratch memory that a layer may use, in MiB.",
            ),
            "set_memory_pool_limit",
            _limit_workspace,
        ),
        _Setting(
            Knob("-builder:tf32", "on", ("on", "off"), "Whether float32 products may use TF32."),
            "clear_flag",
            _forbid_tf32,
        ),
    )
}


def knob_database(config: Any) -> KnobDatabase:
    """The knobs of the installed TensorRT."""
    # TensorRT 10 lacks the attribute. Where the tuner is switched off it is empty.
    text = getattr(config, "all_build_routes", "")
    try:
        tuner = read_database(text) if text else database("none", [])
    except ExpressionError as error:
        raise MachineError(f"TensorRT's list of build routes cannot be read. {error}") from error
    settings = [s.knob.entry() for s in _SETTINGS.values() if hasattr(config, s.member)]
    return {
        "tuner_version": tuner.get("tuner_version", "unknown"),
        "tuner_options": [*tuner["tuner_options"], *settings],
    }


def apply_route(config: Any, route: Mapping[str, str]) -> None:
    """Sets the route on a fresh config. TensorRT's setters fail silently, so all is read back."""
    knobs = knobs_of(knob_database(config))
    for_compiler = {}
    for name, given in route.items():
        if name not in knobs:
            raise RouteError(f"TensorRT {trt.__version__} has no knob {name} on this machine.")
        try:
            value = knobs[name].checked(given)
        except ExpressionError as error:
            raise RouteError(str(error)) from error
        if name not in _SETTINGS:
            for_compiler[name] = value
        elif value != knobs[name].default and not _SETTINGS[name].apply(config, value):
            raise RouteError(f"TensorRT did not take {name}={value}.")
    if for_compiler:
        config.build_route = wanted = spell(for_compiler)
        if sorted(config.build_route.split()) != sorted(wanted.split()):
            raise RouteError(
                f"TensorRT did not take the route '{wanted}': it reads back '{config.build_route}'."
            )
