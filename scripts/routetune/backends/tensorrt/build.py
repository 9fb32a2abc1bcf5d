"""Builds one route's engine into a folder that loads on its own."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tensorrt as trt

from routetune.backends.base import TIMING_CACHE
from routetune.backends.in_process.inputs import Inputs
from routetune.backends.tensorrt.knobs import apply_route
from routetune.backends.tensorrt.library import IS_RTX, LOG, NAME, VERSION, builder, new_config
from routetune.backends.tensorrt.load import ENGINE, PLUGINS, TUNED_ON, load_plugins
from routetune.backends.tensorrt.profile import add_profile
from routetune.backends.tensorrt.raw_output import capture_output
from routetune.errors import ConfigError, MachineError, RouteError
from routetune.files import Json, write_json
from routetune.model.case import Case
from routetune.model.tensors import save_user_file

_TIMING_ITERATIONS = 8  # trtexec's default; the API's is 1
_IGNORED = "invalid compilation option, ignored"
_DISK_FULL = "No space left on device"


def build_engine(
    case: Case,
    route: Mapping[str, str],
    folder: Path,
    scratch: Path,
    device: Json,
    earlier_cache: str | None,
) -> None:
    try:
        _install_plugins(case, folder)
        inputs = Inputs(case, scratch, "TensorRT", _parses)
        config, cache = configured(route), None
        if IS_RTX:  # it times no kernels as it builds, and so has no timing cache
            _aim(config, device["compute_capability"])
        else:
            cache = _attach_cache(config, earlier_cache)
        with TemporaryDirectory(dir=scratch) as temporary:
            model = inputs.model_in(Path(temporary))
            # The compiler's complaint about a knob goes past the logger, and the build succeeds.
            plan, output = capture_output(lambda: _build(case, config, inputs, model), scratch)
        if plan is None and _DISK_FULL in output:
            raise MachineError(f"A disk filled up during the build: {LOG.reason()}")
        if plan is None:
            raise RouteError(f"The build failed: {LOG.reason()}")
        if ignored := [line.strip() for line in output.splitlines() if _IGNORED in line]:
            raise RouteError(f"TensorRT ignored a part of the route: {ignored[0]}")
        (folder / ENGINE).write_bytes(memoryview(plan))
        if cache is not None:
            (folder / TIMING_CACHE).write_bytes(memoryview(cache.serialize()))
        loader = Path(__file__).with_name("load.py").read_text()
        (folder / "load.py").write_text(loader.replace("tensorrt as", f"{trt.__name__} as"))
        write_json(folder / TUNED_ON, device | {"tensorrt": VERSION}, indent=2)
        if inputs.defaults:
            save_user_file(folder / "defaults.npz", inputs.defaults)
    except OSError as error:
        raise MachineError(f"The build cannot read or write a file: {error}") from error


def configured(route: Mapping[str, str]) -> Any:
    """trtexec's defaults and the route."""
    config = new_config()
    config.avg_timing_iterations = _TIMING_ITERATIONS
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # for the fingerprint
    apply_route(config, route)
    return config


def _attach_cache(config: Any, earlier: str | None) -> Any:
    """A trial starts with an empty one, since a shared cache could hide what a knob does."""
    if earlier:
        cache = config.create_timing_cache(Path(earlier).read_bytes())
        if cache is not None and config.set_timing_cache(cache, False):
            return cache
        print(f"The kernels are chosen afresh, since {earlier} is refused: {LOG.reason()}")
    cache = config.create_timing_cache(b"")
    if cache is None or not config.set_timing_cache(cache, False):
        raise MachineError(f"{NAME} takes no timing cache: {LOG.reason()}")
    return cache


def _aim(config: Any, compute_capability: str) -> None:
    """Left alone, TensorRT-RTX builds for every card that it knows, and so without FP8."""
    cards = trt.ComputeCapability
    card = getattr(cards, f"SM{compute_capability.replace('.', '')}", cards.CURRENT)
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(card, 0):
        raise MachineError(f"{NAME} does not build for this GPU: {LOG.reason()}")


def _build(case: Case, config: Any, inputs: Inputs, model: Path) -> Any:
    """The serialized engine, or None."""
    LOG.forget()
    network, parser = _new_network()  # the parser owns the weights, so it must outlive the build
    # Given the path and not the bytes, the parser finds external weights by itself.
    if not parser.parse_from_file(str(model)):
        errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        reason = " | ".join(errors[:3]) or LOG.reason()
        unknown = "plugin" in reason.lower()
        hint = " List the library that has this operator under `plugins:`." if unknown else ""
        raise ConfigError(f"{NAME} cannot parse {case.model}: {reason}{hint}")
    _check_ports(network, inputs)
    add_profile(config, network, case)
    LOG.forget()
    return builder().build_serialized_network(network, config)


def _new_network() -> tuple[Any, Any]:
    flags = 0  # from TensorRT 11 on, every network is strongly typed
    if int(VERSION.partition(".")[0]) < 11:
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder().create_network(flags)
    return network, trt.OnnxParser(network, LOG)


def _parses(model: Path) -> bool:
    _network, parser = _new_network()
    return bool(parser.parse_from_file(str(model)))


def _check_ports(network: Any, inputs: Inputs) -> None:
    taken = {network.get_input(index).name for index in range(network.num_inputs)}
    given = {network.get_output(index).name for index in range(network.num_outputs)}
    if unlike := (taken ^ inputs.names) | (given ^ inputs.outputs):
        names = ", ".join(map(repr, sorted(unlike)))
        raise RouteError(f"The engine's inputs and outputs differ from the model's in {names}.")


def _install_plugins(case: Case, folder: Path) -> None:
    """The build uses the copies, so a library that works only where it came from shows at once."""
    for number, plugin in enumerate(case.plugins):
        (folder / PLUGINS).mkdir(exist_ok=True)
        shutil.copyfile(plugin, folder / PLUGINS / f"{number:02}-{Path(plugin).name}")
    LOG.forget()
    try:
        load_plugins(folder, LOG)
    except ImportError as error:
        name = Path(str(error.path)).name.partition("-")[2]
        detail = error if error.__cause__ else LOG.reason()
        raise ConfigError(f"plugins: {name} does not load: {detail}") from error
